"""The array operations that layers are built from. Each returns a new array and leaves its inputs alone."""

import math
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike

from scratchnet.backend.device import Array, Device, Product, Shape
from scratchnet.backend.windows import Window

FEW_CHANNELS = 8
PASSING_BLOCKS = 6  # past this size, a pipeline takes one item at a time
BOOL = np.dtype(bool)

Function = TypeVar("Function", bound=Callable[..., Any])


def twinned(plain: Function) -> Function:
    """Marks a plain definition for which a device may run a faster twin, of the same name and result."""

    @wraps(plain)
    def on_device(step: "Primitives", *arguments: Any, **options: Any) -> Any:
        return step.device.twins.get(plain.__name__, plain)(step, *arguments, **options)

    return cast(Function, on_device)


class Primitives:
    def __init__(self, device: Device, dtype: DTypeLike) -> None:
        self.device = device
        self.xp = device.xp
        self.dtype: np.dtype[Any] = np.dtype(dtype)

    def empty(self, shape: Shape, dtype: np.dtype | None = None) -> Array:
        return self.device.empty(shape, self.dtype if dtype is None else dtype)

    def full(self, shape: Shape, value: float) -> Array:
        out = self.empty(shape)
        out.fill(value)
        return out

    def copy(self, x: Array) -> Array:
        """A contiguous copy in the step's dtype."""
        out = self.empty(x.shape)
        if self.device.name == "cpu" and x.ndim == 4 and 1 < x.shape[3] <= 4:  # NumPy is slow on such short runs
            for channel in range(x.shape[3]):
                out[..., channel] = x[..., channel]
        else:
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

    def pipeline(self, products: Sequence[Product]) -> None:
        """out = a @ b for each (a, b, out) in turn. Results that only feed later products go in `passing` arrays."""
        self.device.pipeline(products)

    def passing(self, shapes: Sequence[Shape], spaced: Sequence[bool]) -> list[Array]:
        too_large = sum(map(math.prod, shapes)) * self.dtype.itemsize > PASSING_BLOCKS * self.device.block_bytes
        return [
            self.device.passing(shape, self.dtype, too_large, gaps) for shape, gaps in zip(shapes, spaced, strict=True)
        ]

    def assemble(self, parts: Sequence[tuple[tuple[slice, slice], Array]], size: Shape) -> Array:
        """An image of (height, width) `size` from (place, part) pairs. Overlaps add, and gaps are zero."""
        shape = (*size, *parts[0][1].shape[2:])
        if len(parts) == 1 and parts[0][1].shape == shape:
            return parts[0][1]
        whole = self.full(shape, 0)
        for place, part in parts:
            covered = whole[place]
            covered += part
        return whole

    def multiply(self, x: Array, factor: Array | float) -> Array:
        return self.xp.multiply(x, factor, out=self.empty(x.shape))

    def greater(self, x: Array, threshold: Array | float) -> Array:
        return self.xp.greater(x, threshold, out=self.empty(x.shape, BOOL))

    @twinned
    def channel_sums(self, x: Array) -> Array:
        """(..., N, C) -> (C,). Products with ones are faster than `sum`."""
        for width in (x.shape[-2] * x.shape[-1], x.shape[-1])[x.ndim == 2 :]:  # over pixels, then over the batch
            x = x.reshape(-1, width)
            x = self.matmul(self.full((1, len(x)), 1), x)
        return x[0]

    @twinned
    def channel_dots(self, a: Array, b: Array) -> Array:
        """channel_sums(a * b), without holding the products."""
        samples, channels = a.shape[-2:]
        by_sample = self.xp.einsum("ij,ij->j", a.reshape(-1, samples * channels), b.reshape(-1, samples * channels))
        return self.channel_sums(by_sample.reshape(samples, channels))

    @twinned
    def channel_affine(self, x: Array, scale: Array | None, shift: Array) -> Array:
        """x · scale + shift, with a scale and a shift for each channel. No scale means 1."""
        out = self.empty(x.shape)
        if scale is None:
            return self.xp.add(x, self._repeated(shift, x), out=out)
        scale, shift = self._repeated(scale, x), self._repeated(shift, x)
        for block in self.blocks(out):
            scaled = self.xp.multiply(x[block], scale, out=out[block])
            scaled += shift
        return out

    @twinned
    def channel_mix(self, a: Array, a_scale: Array, b: Array, b_scale: Array, shift: Array) -> Array:
        """a · a_scale + b · b_scale + shift."""
        out = self.empty(a.shape)
        a_scale, b_scale, shift = (self._repeated(vector, a) for vector in (a_scale, b_scale, shift))
        for block in self.blocks(out):
            mixed = self.xp.multiply(a[block], a_scale, out=out[block])
            mixed += self.multiply(b[block], b_scale)
            mixed += shift
        return out

    @twinned
    def rectify(
        self, x: Array, slope: float, with_mask: bool, scale: Array | None = None, shift: Array | None = None
    ) -> tuple[Array, Array]:
        """Of z = x · scale + shift: z where it is positive and slope · z elsewhere; and the mask z > 0."""
        xp, out, positive = self.xp, self.empty(x.shape), self.empty(x.shape, BOOL) if with_mask else None
        scale, shift, zero = (v if v is None else self._repeated(v, x) for v in (scale, shift, 0))
        for block in self.blocks(out):
            z, y = x[block], out[block]
            z = z if scale is None else xp.multiply(z, scale, out=y)
            z = z if shift is None else xp.add(z, shift, out=y)
            if positive is not None:
                xp.greater(z, zero, out=positive[block])
            (xp.maximum if slope <= 1 else xp.minimum)(z, self.multiply(z, slope) if slope else zero, out=y)
        return out, positive

    @twinned
    def masked(self, x: Array, mask: Array, inside: float = 1, outside: float = 0) -> Array:
        """x times `inside` where the mask is true, and times `outside` elsewhere. A mask may be just (N, C)."""
        if (inside, outside) == (1, 0):
            return self.multiply(x, mask)
        if mask.shape != x.shape:
            return self.multiply(x, self.copy(mask) * (inside - outside) + outside)
        out = self.empty(x.shape)
        for block in self.blocks(out):
            factor = self.xp.multiply(mask[block], self.dtype.type(inside - outside), out=out[block])
            if outside:
                factor += outside
            factor *= x[block]
        return out

    def _repeated(self, vector: Array | float, x: Array) -> Array:
        """A (C,) vector repeated for each sample of an image batch, which makes NumPy's inner loop N times as long."""
        out = self.empty(x.shape[-2:] if x.ndim > 2 else x.shape[-1:])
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

    @twinned
    def im2col(self, x: Array, window: Window) -> Array:
        """(H, W, N, C) -> (OH·OW·N, KH·KW·C): a row for each position of the window on each image."""
        if window.is_pointwise:
            return x.reshape(-1, x.shape[3])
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

    @twinned
    def col2im(self, shares: Array, window: Window) -> Array:
        """(OH, OW, N, KH·KW, C) -> (H, W, N, C): each pixel collects from every window that covered it.

        With 1 in place of KH·KW, all pixels of a window get the same share.
        """
        if window.is_pointwise:
            return shares[:, :, :, 0]
        padded = self.full((window.down.padded, window.across.padded, shares.shape[2], shares.shape[4]), 0)
        for index, tap in enumerate(window.taps()):
            covered = padded[tap]
            covered += shares[:, :, :, index % shares.shape[3]]
        return self.unpad(padded, window)
