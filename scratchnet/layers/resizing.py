"""Changing the height and width of images."""

from typing import Any

import numpy as np

from scratchnet.backend import Array, Shape, Step, Window
from scratchnet.config import one_of, pair
from scratchnet.layers.base import Cache, Grads, Layer
from scratchnet.layers.pooling import window_sums
from scratchnet.layers.resampling import INTERPOLATIONS


class Resizing(Layer):
    """(H, W, C) -> (height, width, C). Each new pixel is read at its centre, by "bilinear" or "nearest"."""

    takes_images = True

    def __init__(self, height: int, width: int, interpolation: str = "bilinear", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.height, self.width = pair("height and width", (height, width))
        self.interpolation = one_of("interpolation", interpolation, INTERPOLATIONS)

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        return resize(x, (self.height, self.width), self.interpolation, step)

    def backward(self, dy: Array, matrices: Cache, step: Step) -> tuple[Array, Grads]:
        return resize_backward(dy, matrices), {}


class UpSampling2D(Layer):
    """Makes images `size` times as large. "nearest" repeats each pixel, so the gradients of its copies add."""

    takes_images = True

    def __init__(self, size: int | Shape = 2, *, interpolation: str = "nearest", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.size = pair("size", size)
        self.interpolation = one_of("interpolation", interpolation, INTERPOLATIONS)

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        (height, width), (down, across) = x.shape[:2], self.size
        if self.interpolation == "bilinear":
            return resize(x, (height * down, width * across), self.interpolation, step)
        copies = step.xp.broadcast_to(x[:, None, :, None], (height, down, width, across, *x.shape[2:]))
        return copies.copy().reshape(height * down, width * across, *x.shape[2:]), None

    def backward(self, dy: Array, matrices: Cache, step: Step) -> tuple[Array, Grads]:
        if self.interpolation == "bilinear":
            return resize_backward(dy, matrices), {}
        return window_sums(dy, Window.over(dy.shape, self.size, self.size, "valid"), step), {}


def resize(x: Array, size: Shape, interpolation: str, step: Step) -> tuple[Array, list[Array]]:
    """New rows are mixtures of old rows, and so are columns. That is a matrix for each axis."""
    down, across = (step.xp.asarray(mixtures(x.shape[i], size[i], interpolation), step.dtype) for i in (0, 1))
    return _mixed(x, down, across), [down, across]


def resize_backward(dy: Array, matrices: list[Array]) -> Array:
    down, across = matrices
    return _mixed(dy, down.T, across.T)


def mixtures(old: int, new: int, interpolation: str) -> np.ndarray:
    """(new, old): an old pixel's share falls from 1 to 0 with its distance from the new pixel's centre."""
    centres = (2 * np.arange(new) + 1) * old / (2 * new)  # from the image's edge
    points = np.floor(centres) if interpolation == "nearest" else np.clip(centres - 0.5, 0, old - 1)
    return np.maximum(1 - abs(points[:, None] - np.arange(old)), 0)


def _mixed(x: Array, down: Array, across: Array) -> Array:
    rows = across @ x.reshape(*x.shape[:2], -1)  # (OW, W) @ (H, W, N·C)
    return (down @ rows.reshape(len(x), -1)).reshape(len(down), len(across), *x.shape[2:])
