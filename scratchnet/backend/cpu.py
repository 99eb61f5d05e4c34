"""NumPy as a device."""

import math
from collections.abc import Sequence
from types import MappingProxyType
from typing import Any

import numpy as np

from scratchnet.backend.cpu_pooling import max_pool, max_pool_backward
from scratchnet.backend.device import Array, Device, Product, Shape
from scratchnet.backend.memory import CACHE_LINE_BYTES, MemoryPool

SMALL_PRODUCT = 1_000_000  # multiply-adds up to which OpenBLAS has kernels that need no copy of the operands
NARROWEST_STRIP = 192


class Cpu(Device):
    """Each instance has its own memory pool, so each worker thread gets an instance."""

    name = "cpu"
    xp: Any = np
    block_bytes = 1 << 19
    inference_values = 1 << 22
    twins = MappingProxyType({"max_pool": max_pool, "max_pool_backward": max_pool_backward})

    def __init__(self) -> None:
        self.pool = MemoryPool()

    def empty(self, shape: Shape, dtype: np.dtype) -> Array:
        return self.pool.empty(shape, dtype)

    def matmul(self, a: Array, b: Array, out: Array) -> None:
        if a.ndim == b.ndim == 2 and len(b) == 1:  # NumPy does not hand an outer product to BLAS
            self.xp.multiply(a, b, out=out)
        elif a.ndim == b.ndim == 2 and (length := _strip_length(out, len(b))):
            self._sum_of_strips(a, b, out, length)
        else:
            for left, right, result in _in_strips(a, b, out):
                self.xp.matmul(left, right, out=result)

    def _sum_of_strips(self, a: Array, b: Array, out: Array, length: int) -> None:
        """For a small result of long sums, such as a first layer's gradient."""
        whole = len(b) // length
        parts = self.empty((-(-len(b) // length), *out.shape), out.dtype)
        self.xp.matmul(_strips(a, length), _strips(b.T, length).swapaxes(1, 2), out=parts[:whole])
        if whole < len(parts):
            self.xp.matmul(a[:, whole * length :], b[whole * length :], out=parts[whole])
        parts.sum(axis=0, out=out)

    def pipeline(self, products: Sequence[Product]) -> None:
        if all(out.strides[0] for _, _, out in products):
            return super().pipeline(products)
        parts = [part for product in products for part in _in_strips(*product)]
        for index in range(len(products[0][2])):
            for a, b, out in parts:
                self.xp.matmul(a if a.ndim == 2 else a[index], b[index], out=out[index])
        return None

    def passing(self, shape: Shape, dtype: np.dtype, one_at_a_time: bool, spaced: bool) -> Array:
        # Rows that lie a power of two apart compete for the same few places in the cache.
        row = math.prod(shape[2:]) * dtype.itemsize + CACHE_LINE_BYTES * spaced
        memory = self.empty((1 if one_at_a_time else shape[0], shape[1], row // dtype.itemsize), dtype)
        strides = (0 if one_at_a_time else shape[1] * row, row, shape[3] * dtype.itemsize, dtype.itemsize)
        return self.xp.lib.stride_tricks.as_strided(memory, shape=shape, strides=strides)

    def to_host(self, array: Array) -> np.ndarray:
        return np.array(array)


def _in_strips(a: Array, b: Array, out: Array) -> list[Product]:
    """A small matrix times a very long one is up to twice as fast in strips that are each a small product."""
    if a.ndim == 2 and (width := _strip_length(a, b.shape[-1])):
        whole = b.shape[-1] // width * width
        parts = [(a, _strips(b, width), _strips(out, width)), (a, b[..., whole:], out[..., whole:])]
    elif a.ndim == b.ndim == 2 and (height := _strip_length(b, len(a))):
        whole = len(a) // height * height
        tall_a, tall_out = (_strips(matrix.T, height).swapaxes(1, 2) for matrix in (a, out))
        parts = [(tall_a, b, tall_out), (a[whole:], b, out[whole:])]
    else:
        parts = [(a, b, out)]
    return [part for part in parts if part[2].size]


def _strip_length(small: Array, length: int) -> int:
    """How to cut an axis of `length` that meets the matrix `small`, or 0 for not at all. Equal strips are best."""
    longest = SMALL_PRODUCT // small.size // 64 * 64
    if not NARROWEST_STRIP <= longest < length or min(small.shape) == 1:
        return 0
    return next((strip for strip in range(longest, NARROWEST_STRIP - 1, -64) if length % strip == 0), longest)


def _strips(matrix: Array, width: int) -> Array:
    """(..., rows, columns) -> (..., strips, rows, width), leaving out the columns that fill no strip."""
    whole = matrix[..., : matrix.shape[-1] // width * width]
    return whole.reshape(*matrix.shape[:-1], -1, width).swapaxes(-2, -3)
