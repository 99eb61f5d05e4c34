"""Checks on the inputs and targets that callers pass."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from scratchnet.backend import Shape
from scratchnet.config import number
from scratchnet.engine.batch import Examples
from scratchnet.losses import CategoricalCrossentropy, Loss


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
    if isinstance(loss, CategoricalCrossentropy) and (len(output_shape) > 1 or output_shape[0] < 2):
        raise ValueError(
            "Categorical cross-entropy needs one output for each of at least two classes, as from Flatten and "
            f'Dense(classes). This model gives {(None, *output_shape)}, which suits "binary_crossentropy".'
        )
    y = loss.checked_targets(y, output_shape)
    if class_weight is None:
        return Examples(x, y)
    if (classes := loss.classes(y)) is None:
        raise ValueError("class_weight needs a cross-entropy loss, and one class for each sample.")
    weights = np.ones(max(output_shape[-1], 2))
    for label, weight in class_weight.items():
        if label not in range(len(weights)):
            raise ValueError(f"class_weight names class {label!r}; the classes are 0 to {len(weights) - 1}.")
        weights[int(label)] = number("class_weight", weight)
    return Examples(x, y, weights[classes])
