"""Arrays of users' words, such as labels and ids."""

from collections.abc import Sequence
from typing import Any

import numpy as np

LONGEST_PADDED = 32


def name_array(names: Sequence[Any]) -> np.ndarray:
    """NumPy pads every word to the longest, so long ones are kept as Python's own strings."""
    is_long = any(isinstance(name, str) and len(name) > LONGEST_PADDED for name in names)
    return np.array(names, dtype=object if is_long else None)


def concatenated_names(parts: Sequence[np.ndarray]) -> np.ndarray:
    """If any are words then all become words, so that the number 3 meets the word "3"."""
    if any(part.dtype == object for part in parts):
        parts = [part.astype(str) if part.dtype.kind in "biuf" else part for part in parts]
    return np.concatenate(parts)
