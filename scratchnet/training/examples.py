"""Checked inputs and targets, and batches of them on a device."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from scratchnet.backend import Array, Device, Shape
from scratchnet.config import number
from scratchnet.losses import CategoricalCrossentropy, Loss


class Examples(NamedTuple):
    """Arrays with one row for each sample. Inputs keep their own dtype until a batch is taken."""

    x: Array
    y: Array = None
    weight: Array = None

    def take(self, rows: Array) -> "Examples":
        return Examples(*(None if array is None else array[rows] for array in self))

    def to(self, device: Device) -> "Examples":
        return Examples(*(None if array is None else device.xp.asarray(array) for array in self))


class Batch(NamedTuple):
    """Some rows of data that is already on the device. Each worker gathers its own."""

    examples: Examples
    rows: Array


def batches(examples: Examples, order: np.ndarray, batch_size: int, device: Device) -> Iterator[Batch]:
    rows = device.xp.asarray(order)  # one transfer for the whole epoch
    return (Batch(examples, rows[start : start + batch_size]) for start in range(0, len(order), batch_size))


def whole_batch(examples: Examples, device: Device) -> Batch:
    return Batch(examples.to(device), device.xp.arange(len(examples.x)))


def checked_inputs(x: ArrayLike, input_shape: Shape | None) -> np.ndarray:
    x = np.asarray(x)
    if x.dtype.kind not in "biuf" or x.ndim == 0:
        raise ValueError(f"Inputs must be an array of numbers with a row for each sample; got {x.dtype} {x.shape}.")
    if x.ndim == 1 or (*x.shape[1:], 1) == input_shape:
        x = x[..., None]  # grey images without their channel axis
    if input_shape not in (None, x.shape[1:]):
        hint = " For one sample, pass x[None]." if input_shape in (x.shape, (*x.shape, 1)) else ""
        raise ValueError(f"The model takes inputs of shape {(None, *(input_shape or ()))}; got {x.shape}.{hint}")
    return x


def checked_examples(
    x: np.ndarray, y: ArrayLike | None, loss: Loss, output_shape: Shape, class_weight: Mapping[int, float] | None = None
) -> Examples:
    if y is None:
        raise ValueError("Targets are missing: pass y as well as x.")
    y = np.atleast_1d(np.asarray(y))
    if len(x) != len(y) or len(x) == 0:
        raise ValueError(f"x and y need the same number of rows, at least one; got {len(x)} and {len(y)}.")
    y = loss.checked_targets(y, output_shape)
    if class_weight is None:
        return Examples(x, y)
    if not isinstance(loss, CategoricalCrossentropy):
        raise ValueError("class_weight needs a cross-entropy loss.")
    weights = np.ones(output_shape[-1])
    for label, weight in class_weight.items():
        if label not in range(len(weights)):
            raise ValueError(f"class_weight names class {label!r}; the classes are 0 to {len(weights) - 1}.")
        weights[int(label)] = number("class_weight", weight)
    return Examples(x, y, weights[classes_of(y)])


def classes_of(targets: Array) -> Array:
    """Class numbers, from class numbers or one-hot rows."""
    return targets if targets.ndim == 1 else targets.argmax(axis=-1)
