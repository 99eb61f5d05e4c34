"""Recycled memory for NumPy arrays.

The system takes large arrays back when they are freed, and new ones cost a page fault every 4 kB.
A training step asks for the same sizes again and again, so keeping them avoids that.
"""

import math
import sys
from collections import defaultdict

import numpy as np

SMALLEST_POOLED_BYTES = 1 << 15
CACHE_LINE_BYTES = 64


class MemoryPool:
    """Every view of a buffer holds a reference to it, so one with no references is free to use again."""

    def __init__(self) -> None:
        self._buffers: defaultdict[int, list[tuple[np.ndarray, int]]] = defaultdict(list)
        unused = (np.empty(0), 0)
        self._references_when_free = sys.getrefcount(unused[0])

    def empty(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        size = math.prod(shape) * dtype.itemsize
        if size < SMALLEST_POOLED_BYTES:
            return np.empty(shape, dtype)
        bits = (size - 1).bit_length()  # few distinct sizes; pages never touched cost nothing
        for entry in self._buffers[bits]:
            if sys.getrefcount(entry[0]) == self._references_when_free:
                break
        else:
            buffer = np.empty((1 << bits) + CACHE_LINE_BYTES, np.uint8)
            entry = buffer, -buffer.ctypes.data % CACHE_LINE_BYTES
            self._buffers[bits].append(entry)
        return np.ndarray(shape, dtype, *entry)
