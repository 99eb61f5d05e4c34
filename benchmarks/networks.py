"""The networks that are timed: named ones, and ones drawn from a seed that nothing was tuned for."""

import math
import random
import sys
from typing import NamedTuple

import numpy as np

import scratchnet as sn
from scratchnet import layers
from scratchnet.gradient_check.samples import one_of_each

NAMED = ("wide5", "deep9", "compact4", "sprint", "resnet18", "separable", "squeeze", "autoencoder")
LAYER_CHANNELS = 32
MOST_BATCH_VALUES = 4e7  # activations in one batch of a drawn network


class Network(NamedTuple):
    model: sn.Sequential
    batch_size: int
    inference_batch_size: int | None = None

    @property
    def is_autoencoder(self) -> bool:
        return self.model.output_shape == self.model.input_shape

    @property
    def work(self) -> float:
        """Roughly what one image costs, in multiply-adds."""
        total = 0
        for layer in self.model.walk():
            shape = layer.output_shape or ()
            total += math.prod(shape[:-1]) * sum(
                weight.value.size for weight in layer.own_weights.values()
            ) + 100 * math.prod(shape)
        return total

    def examples(
        self, work: float, data: str | None = None, most_steps: int = sys.maxsize
    ) -> tuple[np.ndarray, np.ndarray]:
        """Whole batches of images and labels that cost about `work`: a data set's if they fit, or else noise."""
        shape, rng = self.model.input_shape or (), np.random.default_rng(0)
        step = self.batch_size * self.work + 30 * self.model.count_params() + 2e7
        rows = max(2, min(round(work / step), most_steps)) * self.batch_size
        if self.is_autoencoder:
            images = rng.integers(256, size=(rows, *shape), dtype=np.uint8)
            return images, images / np.float32(255)
        if data and (train := sn.data.read_images(data)).images.shape[1:] == shape:
            chosen = rng.integers(len(train.images), size=rows)
            return train.images[chosen], np.unique(np.asarray(train.labels), return_inverse=True)[1][chosen]
        return rng.integers(256, size=(rows, *shape), dtype=np.uint8), rng.integers(10, size=rows)


def network(name: str, device: str = "cpu") -> Network:
    """A number draws a network, and "layer ReLU" puts that in a small one. "small layer ReLU" is tiny.

    "sprint" is the published network, which "recipe sprint" departs from.
    """
    sn.utils.set_random_seed(0)
    if name.isdecimal():
        return _drawn(random.Random(int(name)), device)
    if name.startswith(("layer ", "small layer ")):
        return _around(layer_kinds()[name.split()[-1]], device, is_small=name.startswith("small"))
    if name == "separable":
        return Network(_classifier((32, 32, 3), _separable(), device), 64)
    if name == "squeeze":
        return Network(_classifier((32, 32, 3), _squeeze_excitation(), device), 64)
    if name == "autoencoder":
        return Network(_autoencoder(device), 128)
    if name == "resnet18":
        return Network(_classifier((224, 224, 3), _resnet18(), device), 32)
    if name != "sprint":
        recipe = sn.recipes.get(name.removeprefix("recipe "))
        return Network(recipe.model(device=device, rows=10**9), recipe.batch_size)  # so that no schedule ends
    stack = [
        *(layers.Conv2D(24, 5), layers.MaxPooling2D(), layers.ReLU()),
        *(layers.Conv2D(32, 3), layers.MaxPooling2D(), layers.ReLU()),
        *(layers.Flatten(), layers.Dense(256, "relu")),
    ]
    return Network(_classifier((28, 28, 1), stack, device), 256)


def description(name: str) -> str:
    """Such as "32×32×3, batch 64: c17k3s2 bn pool"."""
    model, batch_size, _ = network(name)
    words = []
    for layer in model.layers:
        if isinstance(layer, layers.Conv2D):
            words.append(f"c{layer.filters}k{layer.kernel_size[0]}" + "s2" * (layer.strides[0] == 2))
        words += {layers.BatchNormalization: ["bn"], layers.MaxPooling2D: ["pool"]}.get(type(layer), [])
    return f"{'×'.join(map(str, model.input_shape or ()))}, batch {batch_size}: {' '.join(words)}"


def layer_kinds() -> dict[str, layers.Layer]:
    """One of each built-in kind, at a usual size."""
    sized = [
        *(layers.Conv2D(LAYER_CHANNELS, 3, padding="same"), layers.Dense(LAYER_CHANNELS)),
        layers.Residual(layers.Conv2D(LAYER_CHANNELS, 3, padding="same")),
        *(layers.DepthwiseConv2D(3, padding="same"), layers.SeparableConv2D(LAYER_CHANNELS, 3, padding="same")),
        *(layers.Conv2DTranspose(LAYER_CHANNELS, 3, 2, "same"), layers.Resizing(40, 40)),
        layers.Ensemble([layers.Dense(LAYER_CHANNELS), layers.Dense(LAYER_CHANNELS)]),
        layers.TestTimeAugmentation(layers.Dense(LAYER_CHANNELS), [layers.Affine(zoom=0.1)]),
    ]
    kinds = {type(layer).__name__: layer for layer in [*one_of_each(), *sized]}
    return {name: kinds[name] for name in sorted(kinds, key=lambda name: (name != "Identity", name))}


def _around(layer: layers.Layer, device: str, is_small: bool) -> Network:
    """The layer meets 128 of 28×28×32 values, or 16 of 8×8×32. They are made on the device, and need a gradient."""
    mean = [layers.Reshape((1, -1, LAYER_CHANNELS)), layers.GlobalAveragePooling2D()]
    side, batch_size = (8, 16) if is_small else (28, 128)
    return Network(_classifier((side, side, 1), [layers.Conv2D(LAYER_CHANNELS, 1), layer, *mean], device), batch_size)


def _separable() -> list[layers.Layer]:
    stack = [*_normalized(32, 3), layers.ReLU()]
    for filters, stride in ((64, 1), (128, 2), (128, 1), (256, 2), (256, 1)):
        stack += [layers.SeparableConv2D(filters, 3, stride, "same", use_bias=False), layers.BatchNormalization()]
        stack.append(layers.ReLU())
    return [*stack, layers.GlobalAveragePooling2D()]


def _squeeze_excitation() -> list[layers.Layer]:
    """Each residual block scales its channels by gates, which it works out from their means."""
    stack, side = [*_normalized(32, 3), layers.ReLU()], 32
    for filters, stride in ((32, 1), (64, 2), (128, 2)):
        side //= stride
        x = sn.Input((side, side, filters))
        hidden = layers.Dense(filters // 8, "relu")(layers.GlobalAveragePooling2D()(x))
        gated = sn.Model(x, x * layers.Dense(filters, "sigmoid")(hidden))
        body = [*_normalized(filters, 3, stride), layers.ReLU(), *_normalized(filters, 3), gated]
        stack += [layers.Residual(body, _normalized(filters, 1, 2) if stride == 2 else None), layers.ReLU()]
    return [*stack, layers.GlobalAveragePooling2D()]


def _autoencoder(device: str) -> sn.Sequential:
    stack: list[layers.Layer] = [layers.Rescaling(1 / 255)]
    for _ in range(2):
        stack += [layers.Conv2D(32, 3, padding="same", activation="relu"), layers.MaxPooling2D()]
    stack += [layers.Conv2DTranspose(32, 3, 2, "same", activation="relu") for _ in range(2)]
    stack.append(layers.Conv2D(1, 3, padding="same", activation="sigmoid"))
    model = sn.Sequential([sn.Input((28, 28, 1)), *stack], device=device)
    model.compile("adam", "mse")
    return model


def _normalized(filters: int, size: int, stride: int = 1) -> list[layers.Layer]:
    return [layers.Conv2D(filters, size, stride, "same", use_bias=False), layers.BatchNormalization()]


def _resnet18() -> list[layers.Layer]:
    stack = [*_normalized(64, 7, 2), layers.ReLU(), layers.MaxPooling2D(3, 2, "same")]
    for filters, stride in zip((64, 64, 128, 128, 256, 256, 512, 512), (1, 1, 2, 1, 2, 1, 2, 1), strict=True):
        body = [*_normalized(filters, 3, stride), layers.ReLU(), *_normalized(filters, 3)]
        stack += [layers.Residual(body, _normalized(filters, 1, 2) if stride == 2 else None), layers.ReLU()]
    return [*stack, layers.GlobalAveragePooling2D()]


def _drawn(rng: random.Random, device: str) -> Network:
    shape = rng.choice([(32, 32, 3), (32, 32, 3), (28, 28, 1), (24, 72, 1), (50, 30, 3), (128, 128, 1), (128, 128, 3)])
    stack: list[layers.Layer] = []
    side, filters, normalized = min(shape[:2]), rng.randint(12, 40), rng.random() < 0.5
    for _ in range(rng.randint(3, 6)):
        size, stride = rng.choice([1, 3, 3, 3, 5, 7]), rng.choice([1, 1, 1, 2])
        stack.append(layers.Conv2D(filters, size, stride, "same", use_bias=not normalized))
        stack += [layers.BatchNormalization(), layers.ReLU()] if normalized else [layers.ReLU()]
        side = -(-side // stride)
        if stride == 1 and side >= 8 and rng.random() < 0.5:
            stack.append(layers.MaxPooling2D())
            side //= 2
        filters = min(round(filters * rng.uniform(1, 2)), 199)
    stack += [layers.GlobalAveragePooling2D()] if side > 8 else [layers.Flatten(), layers.Dense(100, "relu")]
    model = _classifier(shape, stack, device)
    values = sum(math.prod(layer.output_shape or ()) for layer in model.layers)
    return Network(
        model, rng.choice([n for n in (1, 8, 32, 64, 128, 256, 1024) if n * values < MOST_BATCH_VALUES] or [1])
    )


def _classifier(shape: tuple[int, ...], stack: list[layers.Layer], device: str) -> sn.Sequential:
    stack = [layers.Rescaling(1 / 255), *stack, layers.Dense(10, "softmax")]
    model = sn.Sequential([sn.Input(shape), *stack], device=device)
    model.compile("adam", "sparse_categorical_crossentropy", ["accuracy"])
    return model
