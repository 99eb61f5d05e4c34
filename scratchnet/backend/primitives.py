"""The array operations that layers are built from. Each returns a new array and leaves its inputs alone."""

import math

import numpy as np
from numpy.typing import DTypeLike

from scratchnet.backend.device import Array, Device, Shape
from scratchnet.backend.windows import Window

FEW_CHANNELS = 8


class Primitives:
    def __init__(self, device: Device, dtype: DTypeLike) -> None:
        self.device = device
        self.xp = device.xp
        self.dtype = np.dtype(dtype)

    def empty(self, shape: Shape, dtype: DTypeLike | None = None) -> Array:
        return self.device.empty(shape, dtype or self.dtype)

    def full(self, shape: Shape, value: float) -> Array:
        out = self.empty(shape)
        out.fill(value)
        return out

    def copy(self, x: Array) -> Array:
        """A contiguous copy in the step's dtype."""
        out = self.empty(x.shape)
        out[...] = x
        return out

    def blocks(self, x: Array) -> list[slice]:
        """Slices of the first axis, each small enough to stay in the cache."""
        return self.device.blocks(len(x), x.nbytes // len(x))

    def matmul(self, a: Array, b: Array, out: Array | None = None) -> Array:
        """a @ b, for matrices or stacks of them."""
        if out is None:
            out = self.empty((*(a.shape[:-2] or b.shape[:-2]), a.shape[-2], b.shape[-1]))
        self.device.matmul(a, b, out)
        return out

    def multiply(self, x: Array, factor: Array | float) -> Array:
        return self.xp.multiply(x, factor, out=self.empty(x.shape))

    def greater(self, x: Array, threshold: Array | float) -> Array:
        return self.xp.greater(x, threshold, out=self.empty(x.shape, bool))

    def channel_sums(self, x: Array) -> Array:
        """(..., N, C) -> (C,). Products with ones are faster than `sum` on both devices."""
        for width in (x.shape[-2] * x.shape[-1], x.shape[-1])[x.ndim == 2 :]:  # over pixels, then over the batch
            x = x.reshape(-1, width)
            x = self.matmul(self.full((1, len(x)), 1), x)
        return x[0]

    def channel_dots(self, a: Array, b: Array) -> Array:
        """channel_sums(a * b), without holding all the products at once."""
        return sum(self.channel_sums(self.multiply(a[block], b[block])) for block in self.blocks(a))

    def channel_affine(self, shift: Array, *terms: tuple[Array, Array | None]) -> Array:
        """shift + the sum of x * scale over the terms (x, scale). Shift and scales are (C,); no scale means 1."""
        xp, shape = self.xp, terms[0][0].shape
        out = self.empty(shape)
        # Repeating a (C,) vector for each sample makes NumPy's inner loop N times as long.
        run = shape[-2:] if len(shape) > 2 else shape[-1:]
        shift, *scales = (v if v is None else self._repeated(v, run) for v in (shift, *(s for _, s in terms)))
        for block in self.blocks(out):
            total = shift
            for (x, _), scale in zip(terms, scales, strict=True):
                term = x[block] if scale is None else self.multiply(x[block], scale)
                total = xp.add(term, total, out=out[block])
        return out

    def _repeated(self, vector: Array, shape: Shape) -> Array:
        out = self.empty(shape)
        out[...] = vector
        return out

    def pad(self, x: Array, window: Window, value: float = 0) -> Array:
        """(H, W, N, C) with the border that `window` needs; x itself if it needs none."""
        shape = (window.down.padded, window.across.padded, *x.shape[2:])
        if shape == x.shape:
            return x
        padded = self.full(shape, value)
        padded[window.down.interior, window.across.interior] = x
        return padded

    def unpad(self, padded: Array, window: Window) -> Array:
        x = padded[window.down.interior, window.across.interior]
        return padded if x.shape == padded.shape else self.copy(x)

    def im2col(self, x: Array, window: Window) -> Array:
        """(H, W, N, C) -> (OH·OW·N, KH·KW·C): a row for each position of the window on each image."""
        (down, across), padded = window, self.pad(x, window)
        row, column, sample, channel = padded.strides
        windows = self.xp.lib.stride_tricks.as_strided(
            padded,
            shape=(down.out, across.out, x.shape[2], down.taps, across.taps, x.shape[3]),
            strides=(
                *(row * down.stride, column * across.stride, sample),
                *(row * down.dilation, column * across.dilation, channel),
            ),
        )
        rows = math.prod(windows.shape[:3])
        if x.shape[3] < FEW_CHANNELS:  # runs of C values are too short to copy quickly: build the transpose
            return self.copy(windows.transpose(3, 4, 5, 0, 1, 2)).reshape(-1, rows).T
        return self.copy(windows).reshape(rows, -1)

    def col2im(self, shares: Array, window: Window) -> Array:
        """(KH·KW, OH, OW, N, C) -> (H, W, N, C): each pixel collects from every window that covered it."""
        padded = self.full((window.down.padded, window.across.padded, *shares.shape[-2:]), 0)
        for index, tap in enumerate(window.taps()):
            covered = padded[tap]
            covered += shares[index]
        return self.unpad(padded, window)
