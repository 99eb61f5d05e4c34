"""Random distortions that make more training images out of the same ones."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from scratchnet.backend import Array, Shape, Step, twinned
from scratchnet.config import number, one_of, two
from scratchnet.layers.base import Cache, Grads, Layer
from scratchnet.utils import seed_or_next

FLIPS = (None, "horizontal", "vertical", "horizontal_and_vertical")


class RandomAffine(Layer):
    """While training, distorts each image differently. Every amount is drawn uniformly from ± its limit.

    rotation, shear: degrees.
    shift: a fraction of the side, or a (height, width) pair of them.
    zoom: each axis is scaled by its own factor from 1 ± zoom.
    flip: "horizontal", "vertical" or "horizontal_and_vertical", each for half of the images.
    fill_mode: beyond the edge, "nearest" repeats the edge pixels and "constant" is zero.
    """

    takes_images = True
    saved_attributes = ("seed",)

    def __init__(
        self,
        rotation: float = 0.0,
        shift: float | Sequence[float] = 0.0,
        zoom: float = 0.0,
        shear: float = 0.0,
        flip: str | bool | None = None,
        fill_mode: str = "nearest",
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.rotation = number("rotation", rotation)
        self.shift = tuple(number("shift", fraction, below=1) for fraction in two("shift", shift))
        self.zoom = number("zoom", zoom, below=1)
        self.shear = number("shear", shear, below=90)
        self.flip = one_of("flip", "horizontal" if flip is True else flip or None, FLIPS)
        self.fill_mode = one_of("fill_mode", fill_mode, ("nearest", "constant"))
        self.seed = seed_or_next(seed)

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        if not step.training:
            return x, None
        points = self._source_points(x.shape, step)
        return sample_bilinear(step, x, *points, self.fill_mode == "nearest"), points

    def backward(self, dy: Array, points: Cache, step: Step) -> tuple[Array, Grads]:
        if points is None:
            return dy, {}
        rows, columns = points
        return sample_bilinear_backward(step, dy, rows, columns, self.fill_mode == "nearest"), {}

    def _source_points(self, shape: Shape, step: Step) -> tuple[Array, Array]:
        """Output point p comes from centre + Rotate (shift + Shear Zoom (p − centre))."""
        xp, (height, width, samples, _) = step.xp, shape
        turn, slant, move_y, move_x, zoom_y, zoom_x, flip_y, flip_x = 2 * step.uniform(self.seed, (samples, 8)).T - 1
        turn, slant = turn * math.radians(self.rotation), slant * math.radians(self.shear)
        zoom_y, zoom_x = 1 + self.zoom * zoom_y, 1 + self.zoom * zoom_x
        if "vertical" in (self.flip or ""):
            zoom_y *= xp.sign(flip_y)
        if "horizontal" in (self.flip or ""):
            zoom_x *= xp.sign(flip_x)
        centre_y, centre_x = (height - 1) / 2, (width - 1) / 2
        y = (xp.arange(height, dtype=step.dtype) - centre_y)[:, None, None] * zoom_y  # (H, 1, N)
        x = (xp.arange(width, dtype=step.dtype) - centre_x)[None, :, None] * zoom_x  # (1, W, N)
        x = x + (move_x * self.shift[1] * width - y * xp.sin(slant))
        y = move_y * self.shift[0] * height + y * xp.cos(slant)
        sin, cos = xp.sin(turn), xp.cos(turn)
        return x * sin + (centre_y + y * cos), x * cos + (centre_x - y * sin)


@twinned
def sample_bilinear(step: Step, x: Array, rows: Array, columns: Array, repeat_edge: bool) -> Array:
    """Read x (H, W, N, C) at the points (rows, columns), each (H, W, N), between the four pixels around each."""
    bordered, corners, down, across = _cells(step, x.shape, rows, columns, repeat_edge)
    bordered[1:-2, 1:-2] = x
    pixels = bordered.reshape(-1, x.shape[-1])
    top_left, top_right, bottom_left, bottom_right = (pixels[offset:].take(cell, axis=0) for cell, offset in corners)
    return _between(_between(top_left, top_right, across), _between(bottom_left, bottom_right, across), down)


def sample_bilinear_backward(step: Step, dy: Array, rows: Array, columns: Array, repeat_edge: bool) -> Array:
    """Each input pixel collects from the outputs that it went into, with the same weights."""
    bordered, corners, down, across = _cells(step, dy.shape, rows, columns, repeat_edge)
    weights = (vertical * horizontal for vertical in (1 - down, down) for horizontal in (1 - across, across))
    for (cell, offset), weight in zip(corners, weights, strict=True):
        step.xp.add.at(bordered.reshape(-1, dy.shape[-1]), cell + offset, weight * dy)
    return step.copy(bordered[1:-2, 1:-2])


def _cells(step: Step, shape: Shape, rows: Array, columns: Array, repeat_edge: bool) -> tuple[Array, ...]:
    """A blank bordered image, each point's four pixels in it, and how far the point lies past the first."""
    xp, (height, width, samples, channels) = step.xp, shape
    beyond = 0 if repeat_edge else 1  # how far a point may lie on the border of zeros
    rows, columns = xp.clip(rows, -beyond, height - 1 + beyond), xp.clip(columns, -beyond, width - 1 + beyond)
    top, left, row_length = xp.floor(rows), xp.floor(columns), (width + 3) * samples
    cell = (top.astype(np.int64) * (width + 3) + left.astype(np.int64)) * samples + (
        xp.arange(samples) + row_length + samples
    )
    corners = [(cell, offset) for offset in (0, samples, row_length, row_length + samples)]
    bordered = step.full((height + 3, width + 3, samples, channels), 0)
    return bordered, corners, (rows - top)[..., None], (columns - left)[..., None]


def _between(start: Array, end: Array, fraction: Array) -> Array:
    """start + fraction · (end − start), in the memory of `end`."""
    end -= start
    end *= fraction
    end += start
    return end
