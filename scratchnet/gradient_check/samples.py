"""Every layer, loss and algorithm, for the commands that check them all."""

import inspect
from collections.abc import Callable, Iterator
from functools import partial

from scratchnet import layers, losses
from scratchnet.engine.convolution import ALGORITHMS
from scratchnet.gradient_check import GradientReport, gradcheck

SAMPLE_BATCH = (3, 6, 7, 2)  # a shape that they all take
BANDED_BATCH = (3, 26, 40, 2)  # which the algorithms cut into several parts


def one_of_each() -> list[layers.Layer]:
    """A layer whose constructor needs no arguments is found without being listed."""
    listed = [
        *(layers.Conv2D(3, 3, strides=2, padding="same", activation="tanh"), layers.Dense(3, "tanh")),
        *(layers.MaxPooling2D(3, 2, "same"), layers.AveragePooling2D(3, 2, "same"), layers.ReLU(negative_slope=0.1)),
        *(layers.Dropout(0.3), layers.SpatialDropout2D(0.3), layers.RandomAffine(20, 0.2, 0.2, 10)),
        *(layers.Reshape((7, -1)), layers.Rescaling(0.5), layers.Activation("tanh")),
        *(layers.Affine(10, 0.1, 0.1), layers.Residual(layers.Dense(2)), layers.BatchNormalization(trainable=False)),
        *(layers.DepthwiseConv2D(3, 2, "same", 2), layers.DepthwiseConv2D(2), layers.SeparableConv2D(3, 2)),
        *(layers.UpSampling2D(interpolation="bilinear"), layers.Resizing(4, 9)),
        *(layers.Conv2DTranspose(3, 3, 2, "same"), layers.RandomLines(0.99)),
        *(layers.RandomRotation(0.1), layers.RandomTranslation(0.2, 0.2), layers.RandomZoom(0.2), layers.ReLU(1)),
        layers.TestTimeAugmentation(layers.Dense(2), [layers.Affine(zoom=0.1)]),
        layers.Ensemble([layers.Dense(2), layers.Dense(2)]),
    ]
    return listed + [kind() for kind in layers.BUILT_IN.values() if needs_no_arguments(kind)]


def needs_no_arguments(kind: type[layers.Layer]) -> bool:
    parameters = inspect.signature(kind).parameters.values()
    return not kind.takes_list and all(p.default is not p.empty or p.kind is p.VAR_KEYWORD for p in parameters)


def checks() -> Iterator[tuple[str, Callable[[], GradientReport]]]:
    for layer in one_of_each():
        yield type(layer).__name__, partial(gradcheck, layer, SAMPLE_BATCH)
    for merge in (kind() for kind in layers.BUILT_IN.values() if kind.takes_list):
        branch = layers.Tanh() if isinstance(merge, layers.Concatenate) else layers.GlobalAveragePooling2D()
        fork = layers.Graph().wire([(branch, (0,)), (merge, (0, 1))])
        yield type(merge).__name__, partial(gradcheck, fork, SAMPLE_BATCH)
    for kind in dict.fromkeys(losses.BY_NAME.values()):
        if hasattr(loss := kind(), "label_smoothing"):
            loss.label_smoothing = 0.1
        yield type(loss).__name__, partial(gradcheck, loss, (4, 5))
    yield "Convolution to one filter", partial(gradcheck, layers.Conv2D(1, (2, 3), padding="same"), (3, 6, 7, 4))
    yield "Convolution of 128 channels apart", partial(gradcheck, layers.DepthwiseConv2D(2), (2, 3, 3, 128), entries=6)
    overlapping = layers.Chain([layers.Conv2D(2, 3), layers.MaxPooling2D(3, 2, "same")])
    yield "Convolution and overlapping pool", partial(gradcheck, overlapping, SAMPLE_BATCH, algorithm="im2col")
    for algorithm in ALGORITHMS:
        strided = layers.Conv2D(9, 3, 1 if algorithm == "Fourier" else 2, "same")
        stack = layers.Chain([layers.Conv2D(96, 3, padding="same"), layers.MaxPooling2D(), strided])
        yield f"Convolution by {algorithm}", partial(gradcheck, stack, BANDED_BATCH, entries=6, algorithm=algorithm)
