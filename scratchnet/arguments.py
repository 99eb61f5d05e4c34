"""Checks on what callers pass to a model's methods."""

from collections.abc import Iterable, Sized
from pathlib import Path
from typing import Any

import numpy as np

from scratchnet.config import one_of
from scratchnet.files import StrPath
from scratchnet.layers.tensors import Tensor


def end_tensors(inputs: Any, outputs: Any) -> list[Tensor]:
    """The one input, and then the outputs."""
    inputs, outputs = (list(each) if isinstance(each, list | tuple) else [each] for each in (inputs, outputs))
    if not (inputs and outputs and all(isinstance(each, Tensor) for each in inputs + outputs)):
        raise TypeError("inputs and outputs must be tensors, from sn.Input(shape) and layer(x), or lists of them.")
    if len(inputs) > 1:
        raise ValueError("A model takes one input. Join yours first: np.concatenate([a, b], axis=-1).")
    return inputs + outputs


def validation_pair(validation_data: Any) -> tuple[Any, Any]:
    """(x, y), or (batches, None)."""
    if not isinstance(validation_data, tuple | list) or isinstance(validation_data[0], tuple):
        return validation_data, None
    if len(validation_data) != 2:
        raise ValueError(f"validation_data must be (x, y); got {len(validation_data)} items.")
    return validation_data[0], validation_data[1]


def yields_batches(x: Any) -> bool:
    if isinstance(x, list | tuple):
        return bool(x) and isinstance(x[0], tuple) and len(x[0]) == 2 and np.ndim(x[0][0]) > np.ndim(x[0][1]) > 0
    return not isinstance(x, str | range) and not hasattr(x, "__array__") and isinstance(x, Iterable | Sized)


def writable(path: StrPath | None, overwrite: bool) -> StrPath:
    if path is None:
        raise TypeError("Give the file's name, as in model.save('model.npz').")
    if not overwrite and Path(path).exists():
        raise FileExistsError(f"{path} exists. Pass overwrite=True to replace it.")
    return path


def finite_rows(what: str, values: np.ndarray) -> np.ndarray:
    axes = tuple(range(1, values.ndim))
    if values.dtype.kind == "f" and not (sound := np.isfinite([values.min(axes), values.max(axes)]).all(axis=0)).all():
        raise ValueError(f"Row {sound.argmin()} has no label: its {what} holds NaN or infinite values.")
    return values


def verbosity(verbose: int | str) -> int:
    return 1 if one_of("verbose", verbose, ("auto", 0, 1, 2)) == "auto" else int(verbose)
