"""What every reader returns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from scratchnet.names import concatenated_names


@dataclass(frozen=True)
class ImageSet:
    """Images as their file stores them, with the labels and ids that it has."""

    images: np.ndarray  # (N, H, W, C)
    labels: np.ndarray | None = None  # (N,), integers or words
    ids: np.ndarray | None = None  # (N,)
    groups: np.ndarray | None = None  # (N,), such as each image's writer, if a group column was named
    files: np.ndarray | None = None  # (N,), the paths of pictures


def joined(sets: Sequence[ImageSet]) -> ImageSet:
    """One after another. Labels, ids, groups and files are kept where every set has them."""

    def column(name: str) -> np.ndarray | None:
        parts = [getattr(each, name) for each in sets]
        return None if any(part is None for part in parts) else concatenated_names(parts)

    return ImageSet(np.concatenate([each.images for each in sets]), *map(column, ("labels", "ids", "groups", "files")))
