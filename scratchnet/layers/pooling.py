"""Shrinking images by keeping each window's maximum or mean."""

import math
from typing import Any

from scratchnet.backend import Array, Shape, Step, Window, twinned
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
        y, winners = max_pool(step, x, window)
        return y, (window, winners)

    def backward(self, dy: Array, cache: Cache, step: Step) -> tuple[Array, Grads]:
        window, winners = cache
        return max_pool_backward(step, dy, window, winners), {}


@twinned
def max_pool(step: Step, x: Array, window: Window) -> tuple[Array, Cache]:
    """The maxima, and which tap of each window held its maximum."""
    padded = step.pad(x, window, -math.inf)
    taps = step.xp.stack([padded[tap] for tap in window.taps()])  # (KH·KW, OH, OW, N, C)
    return taps.max(axis=0), taps.argmax(axis=0)


@twinned
def max_pool_backward(step: Step, dy: Array, window: Window, winners: Cache) -> Array:
    won = winners[:, :, :, None] == step.xp.arange(window.tap_count)[:, None]  # (OH, OW, N, KH·KW, C)
    return step.col2im(dy[:, :, :, None] * won, window)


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
