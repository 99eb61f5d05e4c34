"""Seeding, label encoding, and the rest of what Keras keeps under this name."""

import importlib
import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scratchnet.config import whole_number

_PICTURE_NAMES = ("array_to_img", "image_dataset_from_directory", "img_to_array", "load_img")
_INSTEAD = {
    "plot_model": "model.summary()",
    "np_utils": "from scratchnet.utils import to_categorical",
    "get_file": "pooch.retrieve(url, known_hash)",
}

_seeds = random.Random()
_seeding = threading.RLock()


def set_random_seed(seed: int) -> None:
    """Fix the weights, shuffling, dropout and augmentation of models made from now on.

    As in Keras, this also seeds Python's and NumPy's global generators.
    """
    seed = whole_number("seed", seed, least=0)
    _seeds.seed(seed)
    random.seed(seed)
    np.random.seed(seed % 2**32)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Fix the models made inside this block, and leave every generator as it was."""
    with _seeding:
        state = _seeds.getstate()
        _seeds.seed(int(seed))
        try:
            yield
        finally:
            _seeds.setstate(state)


def seed_or_next(seed: int | None) -> int:
    """`seed`, or without one the next of the sequence that `set_random_seed` starts."""
    return _seeds.getrandbits(53) if seed is None else whole_number("seed", seed, least=0)


def class_indices(labels: ArrayLike, classes: int | None = None) -> np.ndarray:
    """Labels as int64, checked to be whole numbers below `classes`. A GPU would silently wrap any others."""
    labels = np.asarray(labels)
    if labels.dtype.kind not in "biuf":
        raise ValueError(
            f"Labels must be class numbers from 0, not {labels.dtype} values. "
            "Number them with: class_names, y = np.unique(labels, return_inverse=True)"
        )
    valid = (labels >= 0) & (labels < (classes or np.inf)) & (labels == np.floor(labels))
    if not valid.all():
        place = tuple(np.argwhere(~np.atleast_1d(valid))[0])
        expected = f"from 0 to {classes - 1}" if classes else "from 0 up"
        label = np.atleast_1d(labels)[place]
        raise ValueError(f"Row {place[0]} has label {label}; labels must be whole numbers {expected}.")
    return labels.astype(np.int64)


def normalize(x: ArrayLike, axis: int = -1, order: int = 2) -> np.ndarray:
    """x scaled to unit length along `axis`. Zeros stay zeros."""
    length = np.linalg.norm(np.asarray(x), order, axis, keepdims=True)
    return x / np.where(length == 0, 1, length)


def to_categorical(x: ArrayLike, num_classes: int | None = None) -> np.ndarray:
    """Class numbers (N,) or (N, 1) -> one-hot rows (N, num_classes)."""
    labels = class_indices(x, num_classes)
    if labels.ndim > 1 and labels.shape[-1] == 1:
        labels = labels[..., 0]
    return (labels[..., None] == np.arange(num_classes or labels.max() + 1)).astype(np.float32)


class PyDataset:
    """A source of batches of your own. A subclass defines `__len__` and `__getitem__`, and may `on_epoch_end`."""


Sequence = PyDataset


def __getattr__(name: str) -> Any:
    """Keras's names for reading pictures. They load at first use, as they stand on readers that are slow to import."""
    if name in _PICTURE_NAMES:
        return getattr(importlib.import_module("scratchnet.preprocessing.folders"), name)
    if name in _INSTEAD:  # `from ... import` would hide an AttributeError's message
        raise ImportError(f"scratchnet has no utils.{name}. Write: {_INSTEAD[name]}")
    raise AttributeError(f"module 'scratchnet.utils' has no attribute {name!r}")
