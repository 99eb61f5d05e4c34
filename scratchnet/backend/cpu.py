"""NumPy as a device."""

import numpy as np
from numpy.typing import DTypeLike

from scratchnet.backend.device import Array, Device, Shape
from scratchnet.backend.memory import MemoryPool


class Cpu(Device):
    """Each instance has its own memory pool, so each worker thread gets an instance."""

    name = "cpu"
    xp = np
    block_bytes = 1 << 19

    def __init__(self) -> None:
        self._pool = MemoryPool()

    def empty(self, shape: Shape, dtype: DTypeLike) -> Array:
        return self._pool.empty(shape, dtype)

    def matmul(self, a: Array, b: Array, out: Array) -> None:
        np.matmul(a, b, out=out)

    def to_host(self, array: Array) -> np.ndarray:
        return np.array(array)
