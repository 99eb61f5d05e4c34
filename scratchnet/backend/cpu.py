"""NumPy as a device."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from scratchnet.backend.device import Array, Device, Product, Shape
from scratchnet.backend.memory import MemoryPool

SMALL_PRODUCT = 1_000_000  # multiply-adds up to which OpenBLAS has kernels that need no copy of the operands
NARROWEST_STRIP = 192


class Cpu(Device):
    """Each instance has its own memory pool, so each worker thread gets an instance."""

    name = "cpu"
    xp: Any = np
    block_bytes = 1 << 19

    def __init__(self) -> None:
        self.pool = MemoryPool()

    def empty(self, shape: Shape, dtype: np.dtype) -> Array:
        return self.pool.empty(shape, dtype)

    def matmul(self, a: Array, b: Array, out: Array) -> None:
        for left, right, result in _in_strips(a, b, out):
            self.xp.matmul(left, right, out=result)

    def pipeline(self, products: Sequence[Product]) -> None:
        if all(out.strides[0] for _, _, out in products):
            return super().pipeline(products)
        parts = [part for product in products for part in _in_strips(*product)]
        for index in range(len(products[0][2])):
            for a, b, out in parts:
                self.xp.matmul(a if a.ndim == 2 else a[index], b[index], out=out[index])
        return None

    def passing(self, shape: Shape, dtype: np.dtype, one_at_a_time: bool) -> Array:
        if not one_at_a_time:
            return self.empty(shape, dtype)
        item = self.empty(shape[1:], dtype)
        return self.xp.lib.stride_tricks.as_strided(item, shape=shape, strides=(0, *item.strides))

    def to_host(self, array: Array) -> np.ndarray:
        return np.array(array)


def _in_strips(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> list[Product]:
    """A small matrix times a very wide one is twice as fast in strips that are each a small product."""
    width = SMALL_PRODUCT // a.size // 64 * 64
    if a.ndim > 2 or not NARROWEST_STRIP <= width < b.shape[-1]:
        return [(a, b, out)]
    whole = b.shape[-1] // width * width
    wide_b, wide_out = (m[..., :whole].reshape(*m.shape[:-1], -1, width).swapaxes(-2, -3) for m in (b, out))
    return [(a, wide_b, wide_out), (a, b[..., whole:], out[..., whole:])][: 1 + (whole < b.shape[-1])]
