"""Matrix products, cut into the shapes that OpenBLAS is fastest on."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from scratchnet.backend.device import Array, Call, Product, Shape, ceil_div

SMALL_PRODUCT = 1_000_000  # multiply-adds up to which OpenBLAS has kernels that need no copy of the operands
NARROWEST_STRIP = 192

Scratch = Callable[[Shape, np.dtype], Array]


def in_strips(products: Sequence[Product], scratch: Scratch) -> list[Call]:
    """If the items of a stacked result share their memory, each item goes through all the products in turn."""
    if all(out.ndim == 2 or out.strides[0] for _, _, out in products):
        return [call for product in products for call in _product(*product, scratch)]
    parts = [part for product in products for part in _cut(*product)]
    items = range(len(products[0][2]))
    return [partial(np.matmul, a if a.ndim == 2 else a[i], b[i], out[i]) for i in items for a, b, out in parts]


def _product(a: Array, b: Array, out: Array, scratch: Scratch) -> list[Call]:
    if out.ndim == 2 and len(b) == 1:  # NumPy does not hand an outer product to BLAS
        return [partial(np.multiply, a, b, out)]
    if out.ndim > 2 or not (length := _strip_length(out, len(b))):
        return [partial(np.matmul, *part) for part in _cut(a, b, out)]
    # A small result of long sums, such as a first layer's gradient, is the sum of its strips'.
    whole, parts = len(b) // length, scratch((ceil_div(len(b), length), *out.shape), out.dtype)
    calls: list[Call] = [partial(np.matmul, _strips(a, length), _strips(b.T, length).swapaxes(1, 2), parts[:whole])]
    if whole < len(parts):
        calls.append(partial(np.matmul, a[:, whole * length :], b[whole * length :], parts[whole]))
    return [*calls, partial(np.add.reduce, parts, 0, None, out)]


def _cut(a: Array, b: Array, out: Array) -> list[Product]:
    """A small matrix times a very long one is up to twice as fast in strips that are each a small product."""
    if a.ndim == 2 and (width := _strip_length(a, b.shape[-1])):
        whole = b.shape[-1] // width * width
        parts = [(a, _strips(b, width), _strips(out, width)), (a, b[..., whole:], out[..., whole:])]
    elif out.ndim == 2 and (height := _strip_length(b, len(a))):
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
