"""Shrinking images by keeping each window's maximum or mean."""

import math
from typing import Any

from scratchnet.backend import Array, Shape, Slide, Step, Window, twinned
from scratchnet.config import one_of, pair
from scratchnet.layers.base import Cache, Grads, Layer


class Pooling2D(Layer):
    """(H, W, C) -> (OH, OW, C). With "valid" padding, rows and columns that fill no window are dropped."""

    takes_images = True

    def __init__(
        self, pool_size: int | Shape = 2, strides: int | Shape | None = None, padding: str = "valid", **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.pool_size = pair("pool_size", pool_size)
        self.strides = pair("strides", self.pool_size if strides is None else strides)
        self.padding = one_of("padding", str(padding).lower(), ("valid", "same"))

    def window(self, image: Shape) -> Window:
        return Window.over(image, self.pool_size, self.strides, self.padding)


class MaxPooling2D(Pooling2D):
    """Keeps each window's largest value, which alone gets the gradient. Of equal values the first wins."""

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        window = self.window(x.shape)
        y, wins = max_pool(step, x, window)
        return y, (window, wins)

    def backward(self, dy: Array, cache: Cache, step: Step) -> tuple[Array, Grads]:
        window, wins = cache
        return max_pool_backward(step, dy, window, wins), {}


@twinned
def max_pool(step: Step, x: Array, window: Window) -> tuple[Array, Cache]:
    """A window's maximum is the maximum of its rows' maxima, so this pools across and then down."""
    padded, y, wins = step.pad(x, window, -math.inf), step.empty((*window.out, *x.shape[2:])), []
    for inputs, outputs, down in _bands(window.down, padded, step):
        narrow = step.empty((down.padded, *y.shape[1:]))
        wins_across = _running_max(padded[inputs].swapaxes(0, 1), window.across, narrow.swapaxes(0, 1), step)
        wins.append((inputs, outputs, down, wins_across, _running_max(narrow, down, y[outputs], step)))
    return y, wins


@twinned
def max_pool_backward(step: Step, dy: Array, window: Window, wins: Cache) -> Array:
    dpadded = step.empty((window.down.padded, window.across.padded, *dy.shape[2:]))
    dpadded[window.down.reach if window.down.stride == window.down.taps else 0 :] = 0
    for inputs, outputs, down, wins_across, wins_down in wins:
        dnarrow = step.empty((down.padded, *dy.shape[1:]))
        _running_max_backward(dy[outputs], wins_down, down, dnarrow, step)
        _running_max_backward(dnarrow.swapaxes(0, 1), wins_across, window.across, dpadded[inputs].swapaxes(0, 1), step)
    return step.unpad(dpadded, window)


def _bands(down: Slide, padded: Array, step: Step) -> list[tuple[slice, slice, Slide]]:
    """(input rows, output rows, path): as many rows at a time as stay in the cache."""
    if not down.is_separable:
        return [(slice(None), slice(None), down)]
    blocks = step.device.blocks(down.out, down.stride * padded.strides[0])
    return [(inputs, outputs, slide) for outputs in blocks for inputs, slide in [down.part(outputs)]]


def _running_max(x: Array, slide: Slide, out: Array, step: Step) -> list[Array]:
    """Pool the first axis into `out`. For each tap but the first, return where it beat all before it."""
    best, wins = x[slide.tap(0)], []
    for tap in range(1, slide.taps):
        rival = x[slide.tap(tap)]
        if step.with_backward:
            wins.append(step.greater(rival, best))
        best = step.xp.maximum(best, rival, out=out)
    if slide.taps == 1:
        out[...] = best
    return wins


def _running_max_backward(dy: Array, wins: list[Array], slide: Slide, dx: Array, step: Step) -> None:
    """From the last tap to the first, each takes the gradient where it won and leaves the rest."""
    xp, overlapping = step.xp, slide.stride < slide.taps
    dx[slide.reach if slide.stride == slide.taps else 0 :] = 0
    shares = [step.empty(dy.shape) if overlapping else dx[slide.tap(tap)] for tap in range(slide.taps)]
    for tap in range(slide.taps - 1, 0, -1):
        xp.multiply(dy, wins[tap - 1], out=shares[tap])
        dy = xp.subtract(dy, shares[tap], out=shares[0])
    if slide.taps == 1:
        shares[0][...] = dy
    if overlapping:
        for tap, share in enumerate(shares):
            dx[slide.tap(tap)] += share


class AveragePooling2D(Pooling2D):
    """Keeps each window's mean, and shares the gradient equally. Padding is left out of the mean."""

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        window = self.window(x.shape)
        counts = window_sums(step, step.full((*x.shape[:2], 1, 1), 1), window)  # (OH, OW, 1, 1)
        y = window_sums(step, x, window)
        y /= counts
        return y, (window, counts)

    def backward(self, dy: Array, cache: Cache, step: Step) -> tuple[Array, Grads]:
        window, counts = cache
        share = step.multiply(dy, 1 / counts)
        return step.col2im(share[:, :, :, None], window), {}


@twinned
def window_sums(step: Step, x: Array, window: Window) -> Array:
    padded, total = step.pad(x, window), step.full((*window.out, *x.shape[2:]), 0)
    for tap in window.taps():
        total += padded[tap]
    return total


class GlobalPooling2D(Layer):
    """(H, W, C) -> (C,), or (1, 1, C) with `keepdims`."""

    takes_images = True

    def __init__(self, *, keepdims: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.keepdims = bool(keepdims)


class GlobalAveragePooling2D(GlobalPooling2D):
    """Each channel's mean over the whole image."""

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        return x.mean(axis=(0, 1), keepdims=self.keepdims), x.shape

    def backward(self, dy: Array, shape: Cache, step: Step) -> tuple[Array, Grads]:
        return step.copy(step.xp.broadcast_to(dy / (shape[0] * shape[1]), shape)), {}


class GlobalMaxPooling2D(GlobalPooling2D):
    """Each channel's maximum over the whole image. Of equal values the first gets the gradient."""

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        return x.max(axis=(0, 1), keepdims=self.keepdims), x

    def backward(self, dy: Array, x: Cache, step: Step) -> tuple[Array, Grads]:
        height, width = x.shape[:2]
        winner = x.reshape(height * width, *x.shape[2:]).argmax(axis=0)  # (N, C)
        pixel = step.xp.arange(height * width).reshape(height, width, 1, 1)
        return dy * (pixel == winner), {}
