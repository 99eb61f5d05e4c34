"""NumPy as a device."""

import itertools
import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from scratchnet.backend.cores import blas_has_avx512
from scratchnet.backend.cpu.blocks import in_blocks
from scratchnet.backend.cpu.products import in_strips
from scratchnet.backend.device import Array, Call, Costs, Device, Shape, Stretch, Work

CACHE_LINE_BYTES = 64
NEGLIGIBLE = 1e-30
# Fitted to timings. Copies and calls take about as long on both, but AVX-512 multiplies twice as fast.
COSTS = Costs(direct=0.9, copy=100, move=11, region=1e6, column=4e5, remakes=True)
AVX512_COSTS = Costs(direct=1, copy=200, move=10, region=1e7, column=1e6, remakes=True)


class Cpu(Device):
    name = "cpu"
    xp: Any = np
    most_workers = 1 << 30
    cache_bytes = 1 << 19
    inference_values = 1 << 20

    def __init__(self) -> None:
        super().__init__()
        self.costs = AVX512_COSTS if blas_has_avx512() else COSTS
        self._own: dict[Hashable, Array] = {}

    def allocate(self, size: int) -> Array:
        size = 1 << (size - 1).bit_length()  # few distinct sizes; pages never touched cost nothing
        memory = np.empty(size + CACHE_LINE_BYTES, np.uint8)
        return memory[-memory.ctypes.data % CACHE_LINE_BYTES :][:size]

    def own(self, purpose: Hashable, shape: Shape, dtype: np.dtype) -> Array:
        """Working memory that is the same whenever its purpose and rough size are."""
        bits = max(16, (math.prod(shape) * dtype.itemsize - 1).bit_length())
        if (purpose, bits) not in self._own:
            self._own[purpose, bits] = self.allocate(1 << bits)
        return np.ndarray(shape, dtype, self._own[purpose, bits])

    def view(self, memory: Array, offset: int, shape: Shape, strides: Shape | None, dtype: np.dtype) -> Array:
        return np.ndarray(shape, dtype, memory, offset, strides)

    def calls(self, work: Sequence[Work]) -> list[Call]:
        return [call for piece in work for call in self._calls(piece)]

    def has_room_for(self, size: int) -> bool:
        return False  # a batch is gathered beforehand, so that worker processes need not see the data set

    def flush_subnormals(self, array: Array) -> None:
        array *= abs(array) > NEGLIGIBLE

    def _calls(self, piece: Work) -> list[Call]:
        numbers = itertools.count()

        def scratch(shape: Shape, dtype: np.dtype) -> Array:
            """Every piece of work gets the same memory, which is therefore in the cache."""
            return self.own(next(numbers), shape, dtype)

        if isinstance(piece, Stretch):
            return in_blocks(piece, scratch)
        return in_strips(piece, scratch) if isinstance(piece, list) else [piece]
