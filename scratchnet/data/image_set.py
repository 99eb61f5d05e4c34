"""What every reader returns."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class ImageSet:
    """Images as their file stores them, with the labels and ids that it has."""

    images: np.ndarray  # (N, H, W, C)
    labels: np.ndarray | None = None  # (N,), integers or words
    ids: np.ndarray | None = None  # (N,)
    groups: np.ndarray | None = None  # (N,), such as each image's writer, if a group column was named
