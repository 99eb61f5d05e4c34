"""Shrinking images by keeping each window's maximum or mean."""

import math
from typing import Any

from scratchnet.backend import Array, Shape, Step, Window
from scratchnet.config import one_of, pair
from scratchnet.layers.base import Cache, Grads, Layer


class Pooling2D(Layer):
    """(H, W, C) -> (OH, OW, C). With "valid" padding, rows and columns that fill no window are dropped."""

    is_base = takes_images = True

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
        y, wins = max_pool(x, window, step)
        return y, (window, wins)

    def backward(self, dy: Array, cache: Cache, step: Step) -> tuple[Array, Grads]:
        window, wins = cache
        return max_pool_backward(dy, window, wins, step), {}


def max_pool(x: Array, window: Window, step: Step) -> tuple[Array, list[Array]]:
    """The maxima, and for each tap but the first, where it beat all before it."""
    padded = step.xp.pad(x, window.border, constant_values=-math.inf)
    first, *others = window.taps()
    best, wins = padded[first], []
    for tap in others:
        wins.append(padded[tap] > best)
        best = step.xp.maximum(best, padded[tap])
    return best, wins


def max_pool_backward(dy: Array, window: Window, wins: list[Array], step: Step) -> Array:
    """From the last tap to the first, each takes the gradient where it won and leaves the rest."""
    dpadded = step.full((*window.padded, *dy.shape[2:]), 0)
    first, *others = window.taps()
    for tap, won in zip(reversed(others), reversed(wins), strict=True):
        taken = dy * won
        dpadded[tap] += taken
        dy = dy - taken
    dpadded[first] += dy
    return dpadded[window.interior]


class AveragePooling2D(Pooling2D):
    """Keeps each window's mean, and shares the gradient equally. Padding is left out of the mean."""

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        window = self.window(x.shape)
        counts = window_sums(step.full((*x.shape[:2], 1, 1), 1), window, step)  # (OH, OW, 1, 1)
        return window_sums(x, window, step) / counts, (window, counts)

    def backward(self, dy: Array, cache: Cache, step: Step) -> tuple[Array, Grads]:
        window, counts = cache
        dpadded, share = step.full((*window.padded, *dy.shape[2:]), 0), dy / counts
        for tap in window.taps():
            dpadded[tap] += share
        return dpadded[window.interior], {}


def window_sums(x: Array, window: Window, step: Step) -> Array:
    padded = step.xp.pad(x, window.border)
    return sum(padded[tap] for tap in window.taps())


class GlobalPooling2D(Layer):
    """(H, W, C) -> (C,), or (1, 1, C) with `keepdims`."""

    is_base = takes_images = True

    def __init__(self, *, keepdims: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.keepdims = bool(keepdims)


class GlobalAveragePooling2D(GlobalPooling2D):
    """Each channel's mean over the whole image."""

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        return x.mean(axis=(0, 1), keepdims=self.keepdims), x.shape

    def backward(self, dy: Array, shape: Cache, step: Step) -> tuple[Array, Grads]:
        return step.xp.broadcast_to(dy / (shape[0] * shape[1]), shape).copy(), {}


class GlobalMaxPooling2D(GlobalPooling2D):
    """Each channel's maximum over the whole image. Of equal values the first gets the gradient."""

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        return x.max(axis=(0, 1), keepdims=self.keepdims), x

    def backward(self, dy: Array, x: Cache, step: Step) -> tuple[Array, Grads]:
        height, width = x.shape[:2]
        winner = x.reshape(height * width, *x.shape[2:]).argmax(axis=0)  # (N, C)
        pixel = step.xp.arange(height * width).reshape(height, width, 1, 1)
        return dy * (pixel == winner), {}
