"""Which pixels a prediction rests on, found by running the layers' own backward passes to the input."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from scratchnet.analysis.inspection import paths
from scratchnet.backend import Step, batch_first, batch_inside
from scratchnet.backend.workers import Shard
from scratchnet.config import one_of, whole_number
from scratchnet.layers import Activation, BatchNormalization, Chain, Conv2D, LeakyReLU, ReLU
from scratchnet.models import Sequential
from scratchnet.training.engine import Engine
from scratchnet.training.plan import plan, without_final_squashing
from scratchnet.utils import class_indices


def shap_values(
    model: Sequential,
    images: ArrayLike,
    background: ArrayLike,
    *,
    samples: int = 200,
    classes: Sequence[int] | None = None,
    logits: bool = False,
    seed: int = 0,
) -> np.ndarray:
    """(N, classes, H, W, C): how much each pixel moves each output from its mean over the background images.

    By expected gradients: (image − b) · gradient, averaged over background images b and points on the line from b
    to the image. `samples` points are used for each image, rounded up so that every b gets equally many. With
    `logits` it explains the scores before the softmax, which vary more smoothly and need fewer samples.
    """
    (x, output_shape), background = model.checked_inputs(images), model.checked_inputs(background)[0]
    if len(output_shape) != 1 or len(background) == 0:
        raise ValueError("SHAP values need a model with one vector of outputs, and at least one background image.")
    chosen = class_indices(range(output_shape[0]) if classes is None else classes, output_shape[0])
    rounds = -(-whole_number("samples", samples) // len(background))
    rng = np.random.default_rng(seed)
    source = np.tile(np.arange(len(background)), rounds)
    # Each b gets one point in every 1/rounds of its line, and together the points cover the line evenly.
    offsets = (rng.permutation(len(background)) + 0.5) / len(background)
    along = ((np.arange(rounds)[:, None] + offsets) / rounds).reshape(-1, *[1] * (x.ndim - 1))
    values = np.zeros((len(x), len(chosen), *x.shape[1:]))
    with model.engine() as engine:
        chain = (logits and without_final_squashing(engine.planned)) or engine.planned
        for row, image in enumerate(x.astype(np.float64)):
            for start in range(0, len(source), engine.inference_batch_size):
                batch = slice(start, start + engine.inference_batch_size)
                towards = image - background[source[batch]]
                upstream = np.eye(output_shape[0])[chosen, None].repeat(len(towards), axis=1)
                gradients = _input_gradients(engine, chain, image - along[batch] * towards, upstream)
                values[row] += (gradients * towards).sum(axis=1) / len(source)
    return values.astype(model.dtype)


def grad_cam(
    model: Sequential, images: ArrayLike, classes: ArrayLike | None = None, layer: str | None = None
) -> np.ndarray:
    """(N, H, W) from 0 to 1: where a Conv2D, by default the last, finds evidence for each image's class.

    The layer's feature maps are weighted by the mean gradient of the class's logit. `classes` are numbers, by
    default the predicted ones. For an ensemble this is the mean over its members.
    """
    x, output_shape = model.checked_inputs(images)
    chosen = (
        model.predict(x, verbose=0).argmax(axis=-1) if classes is None else class_indices(classes, output_shape[-1])
    )
    upstream = np.eye(output_shape[-1])[np.broadcast_to(chosen, len(x))]
    heat = np.zeros(x.shape[:3], np.float32)
    with model.engine() as engine:
        for path in paths(model):
            convs = {each.name: place for place, each in enumerate(path) if isinstance(each, Conv2D)}
            if not convs:
                raise ValueError("Grad-CAM needs a model with a Conv2D.")
            cut = convs[one_of("layer", layer or list(convs)[-1], list(convs))] + 1
            while cut < len(path) and isinstance(path[cut], Activation | BatchNormalization | LeakyReLU | ReLU):
                cut += 1  # the maps are the activated ones
            front, rest = Sequential(path[:cut], device=model.device, dtype=model.dtype), plan(Chain(path[cut:]))
            for start in range(0, len(x), engine.inference_batch_size):
                batch = slice(start, start + engine.inference_batch_size)
                maps = front.predict(x[batch], verbose=0)
                (gradients,) = _input_gradients(
                    engine, without_final_squashing(rest) or rest, maps, upstream[None, batch]
                )
                evidence = np.maximum((maps * gradients.mean(axis=(1, 2), keepdims=True)).sum(axis=-1), 0)
                heat[batch] += [_resized(each, *x.shape[1:3]) for each in evidence]
    return heat / np.maximum(heat.max(axis=(1, 2), keepdims=True), 1e-30)


def _input_gradients(engine: Engine, chain: Chain, x: np.ndarray, upstream: np.ndarray) -> np.ndarray:
    """(K, *x.shape): one forward pass, then a backward pass for each of K upstream gradients (K, N, outputs)."""
    out = np.empty((len(upstream), *x.shape), engine.dtype)

    def run(shard: Shard) -> None:
        step = Step(shard, engine.dtype, learning=False)
        _, caches = chain.forward(step.copy(batch_inside(step.xp.asarray(x[shard.slice]))), step)
        for index, dy in enumerate(upstream[:, shard.slice]):
            dx = chain.backpropagate(step.copy(step.xp.asarray(dy)), caches, step)
            out[index, shard.slice] = shard.device.to_host(batch_first(dx))

    engine.for_each_shard(run, len(x))
    return out


def _resized(values: np.ndarray, height: int, width: int) -> np.ndarray:
    return np.asarray(Image.fromarray(values.astype(np.float32)).resize((width, height), Image.Resampling.BILINEAR))
