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
        # By size: pairs of arrays over one piece of memory. Only references to the first count.
        self._buffers: defaultdict[int, list[tuple[np.ndarray, np.ndarray]]] = defaultdict(list)
        unused = _new_buffer(1)
        self._references_when_free = sys.getrefcount(unused[0])

    def empty(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        buffer, _ = self._free_buffer(math.prod(shape) * dtype.itemsize)
        return np.ndarray(shape, dtype, buffer)

    def leased(
        self, shape: tuple[int, ...], dtype: np.dtype, strides: tuple[int, ...] | None
    ) -> tuple[np.ndarray, object]:
        """An array, and an object that reserves its memory in its place. Recordings keep arrays that are spent."""
        size = math.prod(shape) * dtype.itemsize
        lease, alias = self._free_buffer(size)
        return np.ndarray(shape, dtype, np.empty(size, np.uint8) if alias is None else alias, 0, strides), lease

    def _free_buffer(self, size: int) -> tuple[np.ndarray, np.ndarray] | tuple[None, None]:
        if size < SMALLEST_POOLED_BYTES:
            return None, None
        bits = (size - 1).bit_length()  # few distinct sizes; pages never touched cost nothing
        for pair in self._buffers[bits]:
            if sys.getrefcount(pair[0]) == self._references_when_free:
                return pair
        self._buffers[bits].append(_new_buffer(1 << bits))
        return self._buffers[bits][-1]


def _new_buffer(size: int) -> tuple[np.ndarray, np.ndarray]:
    memory = np.empty(size + CACHE_LINE_BYTES, np.uint8)
    aligned = memory[-memory.ctypes.data % CACHE_LINE_BYTES :].data
    return np.frombuffer(aligned, np.uint8), np.frombuffer(aligned, np.uint8)
