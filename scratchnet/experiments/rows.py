"""Labelled rows that are known by their pixels, so that none is both trained and scored on."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scratchnet.models import Model

NO_PRINTS = np.empty(0, np.uint64)


class Rows(NamedTuple):
    images: np.ndarray  # (N, H, W, C)
    classes: np.ndarray  # (N,), from 0
    prints: np.ndarray  # (N,), from `fingerprints`

    def take(self, which: np.ndarray) -> "Rows":
        return Rows(*(column[which] for column in self))

    def without(self, prints: np.ndarray) -> "Rows":
        return self.take(~np.isin(self.prints, prints))


def stacked(parts: Sequence[Rows]) -> Rows:
    return Rows(*map(np.concatenate, zip(*parts, strict=True))) if len(parts) > 1 else parts[0]


def fingerprints(images: np.ndarray) -> np.ndarray:
    """(N,) hashes of the images' values, whatever type they are stored in."""
    hashes = (hashlib.sha256(image.astype("<f4").tobytes()).digest()[:8] for image in images)
    return np.frombuffer(b"".join(hashes), "<u8")


def was_trained_on(model: Model, images: np.ndarray) -> np.ndarray:
    """(N,), as far as the model records it."""
    return np.isin(fingerprints(images), np.concatenate([NO_PRINTS, *model.trained_on]))


def digest(*arrays: np.ndarray) -> str:
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:16]
