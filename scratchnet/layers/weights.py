"""What training needs to know about a layer's arrays."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scratchnet import regularizers
from scratchnet.backend import Array, Shape, module_of, to_host
from scratchnet.config import whole_number
from scratchnet.regularizers import Regularizer

MAX_VALUES = 1 << 28  # in one weight or one sample


@dataclass(eq=False)
class Weight:
    """The array itself is the layer's attribute `name`, and its regularizer is the attribute `name`_regularizer."""

    layer: Any
    name: str
    shape: Shape
    learned: bool  # by gradient descent, unlike a moving average
    in_keras: bool = True  # if not, it is saved but `weights` leaves it out

    @property
    def value(self) -> Array:
        return getattr(self.layer, self.name)

    @property
    def regularizer(self) -> Regularizer | None:
        return regularizers.get(getattr(self.layer, f"{self.name}_regularizer", None))

    @regularizer.setter
    def regularizer(self, regularizer: str | Regularizer | None) -> None:
        setattr(self.layer, f"{self.name}_regularizer", regularizers.get(regularizer))

    @property
    def trainable(self) -> bool:
        return self.learned and self.layer.trainable

    @property
    def path(self) -> str:
        return f"{self.layer.name}/{self.name}"

    def numpy(self) -> np.ndarray:
        return to_host(self.value)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.numpy(), dtype)


def assign(weights: Sequence[Weight], values: Sequence[ArrayLike]) -> None:
    if len(values) != len(weights):
        raise ValueError(f"Expected {len(weights)} weight arrays; got {len(values)}.")
    arrays = [np.asarray(value, weight.value.dtype) for weight, value in zip(weights, values, strict=True)]
    for weight, array in zip(weights, arrays, strict=True):
        if array.shape != weight.shape:
            raise ValueError(f"{weight.path} has shape {weight.shape}; got {array.shape}.")
    for weight, array in zip(weights, arrays, strict=True):
        weight.value[...] = module_of(weight.value).asarray(array)


def checked_shape(shape: Sequence[int]) -> Shape:
    if not isinstance(shape, tuple | list) or not shape:
        raise ValueError(f"A shape is a tuple such as (28, 28, 1), without the batch size; got {shape!r}.")
    sizes = tuple(whole_number(f"Each size in the shape {shape}", size) for size in shape)
    if math.prod(sizes) > MAX_VALUES:
        raise ValueError(f"The shape {sizes} has more than the limit of {MAX_VALUES:,} values.")
    return sizes
