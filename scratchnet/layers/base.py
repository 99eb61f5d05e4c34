"""The contract that every layer keeps."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from scratchnet import initializers, regularizers
from scratchnet.backend import Array, Device, Shape, Step, batch_inside, get_device, sample_shape, solo_step
from scratchnet.backend.cores import claim_cores
from scratchnet.config import Configurable, whole_number
from scratchnet.initializers import Initializer
from scratchnet.regularizers import Regularizer

MAX_VALUES = 1 << 28  # in one weight or one sample

Cache: TypeAlias = Any  # whatever forward hands to backward
Grads: TypeAlias = dict[str, Array]  # by the weight's name


@dataclass(eq=False)
class Weight:
    """What training needs to know about one of a layer's arrays. The array itself is the attribute `name`."""

    layer: "Layer"
    name: str
    learned: bool  # by gradient descent, unlike a moving average
    regularizer: Regularizer | None
    device: Device
    in_keras: bool = True  # if not, it is saved but `weights` leaves it out

    @property
    def value(self) -> Array:
        return getattr(self.layer, self.name)

    @property
    def trainable(self) -> bool:
        return self.learned and self.layer.trainable

    @property
    def path(self) -> str:
        return f"{self.layer.name}/{self.name}"

    def numpy(self) -> np.ndarray:
        return self.device.to_host(self.value)

    def move(self, device: Device, dtype: DTypeLike) -> None:
        if self.device.name != device.name or self.value.dtype != dtype:
            setattr(self.layer, self.name, device.xp.asarray(self.numpy(), dtype=dtype))
            self.device = device


class Layer(Configurable):
    """A function with a hand-derived gradient.

    Subclasses write `forward` and `backward`, and `build` if they have weights. Both see images as (H, W, N, C)
    and vectors as (N, C). They change neither their arguments nor the layer, so workers can share one layer.
    """

    takes_images: ClassVar[bool] = False
    saved_attributes: ClassVar[tuple[str, ...]] = ()  # numbers to save that are neither arguments nor weights

    def __init__(self, *, name: str | None = None, trainable: bool = True, input_shape: Shape | None = None) -> None:
        self.name = name or re.sub(r"(?<=[a-z])(?=[A-Z][a-z]|ReLU)", "_", type(self).__name__).lower()
        self.has_default_name = name is None
        self._trainable = bool(trainable)
        self.input_shape = None if input_shape is None else checked_shape(input_shape)  # of one sample
        self.output_shape: Shape | None = None  # known once built
        self.own_weights: dict[str, Weight] = {}

    def build(self, input_shape: Shape) -> None:
        """Create weights with `add_weight`, given one sample's shape: (H, W, C) or (C,)."""

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        """Return the output, and whatever backward will need."""
        raise NotImplementedError(f"{type(self).__name__} must define forward(x, step).")

    def backward(self, dy: Array, cache: Cache, step: Step) -> tuple[Array, Grads]:
        """Given dLoss/dy, return dLoss/dx and each weight's gradient."""
        raise NotImplementedError(f"{type(self).__name__} must define backward(dy, cache, step).")

    def backpropagate(self, dy: Array, cache: Cache, step: Step) -> Array:
        """Run backward, hand the weights' gradients to the step, and return dx. Call this on an inner layer."""
        dx, grads = self.backward(dy, cache, step)
        self.record(grads, step)
        return dx

    def learns(self, step: Step) -> bool:
        """If not, backward may leave out the weights' gradients."""
        return self.trainable and step.learning

    def record(self, grads: Grads, step: Step) -> None:
        """Add this layer's gradients to the step's."""
        for name, weight in self.own_weights.items():
            if not (weight.learned and self.learns(step)):
                continue
            if name not in grads or grads[name].shape != weight.value.shape:
                raise ValueError(f"{self.name}: backward must return a {weight.value.shape} gradient for {name!r}.")
            earlier = step.gradients.get(weight)
            step.gradients[weight] = grads[name] if earlier is None else earlier + grads[name]

    def add_weight(
        self,
        name: str,
        shape: Shape,
        initializer: str | Initializer = "glorot_uniform",
        regularizer: str | Regularizer | None = None,
        trainable: bool = True,
    ) -> Array:
        """Create a weight, keep it as the attribute `name`, and return it."""
        setattr(self, name, np.array(initializers.get(initializer)(checked_shape(shape)), np.float32, order="C"))
        self.own_weights[name] = Weight(self, name, trainable, regularizers.get(regularizer), get_device("cpu"))
        return getattr(self, name)

    def connect(self, input_shape: Shape) -> Shape:
        """Build for samples of this shape, unless that is done, and return the shape of an output sample."""
        if self.input_shape not in (None, input_shape):
            raise ValueError(f"{self.name} takes samples of shape {self.input_shape}, but would get {input_shape}.")
        if self.output_shape is None:
            try:
                if self.takes_images and len(input_shape) != 3:
                    raise ValueError(f"expected images (height, width, channels), got samples of shape {input_shape}.")
                self.build(input_shape)
                self.output_shape = self.compute_output_shape(input_shape)
            except ValueError as error:
                raise ValueError(f"{self.name}: {error}") from error
            self.input_shape = input_shape
            if not self.trainable:
                self.trainable = False  # now for the layers inside it too
        return self.output_shape

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        """Found by running one blank sample, so no layer needs a formula for it."""
        blank = batch_inside(np.zeros((1, *input_shape), np.float32))
        with np.errstate(all="ignore"), claim_cores():  # BLAS's threads would spin on into the first steps
            y, _ = self.forward(blank, solo_step(1, with_backward=False))
        return sample_shape(y)

    def inner_layers(self) -> list["Layer"]:
        """Layers kept as attributes, alone or in lists."""
        groups = (value if isinstance(value, list | tuple) else [value] for value in vars(self).values())
        return [item for group in groups for item in group if isinstance(item, Layer)]

    def walk(self) -> Iterator["Layer"]:
        """This layer and all inside it, each once."""
        yield self
        yield from dict.fromkeys(layer for inner in self.inner_layers() for layer in inner.walk())

    @property
    def trainable(self) -> bool:
        return self._trainable

    @trainable.setter
    def trainable(self, trainable: bool) -> None:
        for layer in self.walk():
            layer._trainable = bool(trainable)

    @property
    def all_weights(self) -> list[Weight]:
        return list(dict.fromkeys(weight for layer in self.walk() for weight in layer.own_weights.values()))

    @property
    def weights(self) -> list[Weight]:
        return [weight for weight in self.all_weights if weight.in_keras]

    @property
    def trainable_weights(self) -> list[Weight]:
        return [weight for weight in self.weights if weight.trainable]

    def count_params(self) -> int:
        """The number of values in all weights, moving statistics included."""
        return sum(weight.value.size for weight in self.weights)

    def get_weights(self) -> list[np.ndarray]:
        """Copies, in Keras's order and shapes."""
        return [weight.numpy() for weight in self.weights]

    def set_weights(self, values: Sequence[ArrayLike]) -> None:
        """Replace all weights, or on an error none."""
        assign(self.weights, values)
        for layer in self.walk():
            layer.on_weights_set()

    def on_weights_set(self) -> None:
        """Called after `set_weights`."""


def assign(weights: Sequence[Weight], values: Sequence[ArrayLike]) -> None:
    if len(values) != len(weights):
        raise ValueError(f"Expected {len(weights)} weight arrays; got {len(values)}.")
    arrays = [np.asarray(value, weight.value.dtype) for weight, value in zip(weights, values, strict=True)]
    for weight, array in zip(weights, arrays, strict=True):
        if array.shape != weight.value.shape:
            raise ValueError(f"{weight.path} has shape {weight.value.shape}; got {array.shape}.")
    for weight, array in zip(weights, arrays, strict=True):
        weight.value[...] = weight.device.xp.asarray(array)


def checked_shape(shape: Sequence[int]) -> Shape:
    if not isinstance(shape, tuple | list) or not shape:
        raise ValueError(f"A shape is a tuple such as (28, 28, 1), without the batch size; got {shape!r}.")
    sizes = tuple(whole_number(f"Each size in the shape {shape}", size) for size in shape)
    if math.prod(sizes) > MAX_VALUES:
        raise ValueError(f"The shape {sizes} has more than the limit of {MAX_VALUES:,} values.")
    return sizes
