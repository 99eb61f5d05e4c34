"""Recycled memory for NumPy arrays.

The system takes large arrays back when they are freed, and new ones cost a page fault every 4 kB.
A training step asks for the same sizes again and again, so keeping them avoids that.
"""

import math
import weakref
from collections import defaultdict

import numpy as np
from numpy.typing import DTypeLike

SMALLEST_POOLED_BYTES = 1 << 15
CACHE_LINE_BYTES = 64


class MemoryPool:
    """An array's memory returns here when the last view of it is gone, so nothing in use is ever overwritten."""

    def __init__(self) -> None:
        self._free: defaultdict[int, list[memoryview]] = defaultdict(list)
        self._lent: dict[int, weakref.ref[np.ndarray]] = {}

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
        count = math.prod(shape)
        size = count * np.dtype(dtype).itemsize
        if size < SMALLEST_POOLED_BYTES:
            return np.empty(shape, dtype)
        capacity = 1 << (size - 1).bit_length()  # few distinct sizes; pages never touched cost nothing
        free, lent = self._free[capacity], self._lent
        memory = free.pop() if free else _aligned(capacity)
        owner = np.frombuffer(memory, dtype, count)  # every view keeps this array alive

        def give_back(reference: weakref.ref[np.ndarray]) -> None:
            del lent[id(reference)]
            free.append(memory)

        reference = weakref.ref(owner, give_back)
        lent[id(reference)] = reference
        return owner.reshape(shape)


def _aligned(size: int) -> memoryview:
    raw = np.empty(size + CACHE_LINE_BYTES, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE_BYTES
    return raw[start : start + size].data
