"""Reading images between their pixels, which is how they are turned, moved and bent."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from scratchnet.backend import Array, Shape, Step
from scratchnet.config import number, one_of, two
from scratchnet.layers.base import Cache, Grads, Layer

Points = tuple[Array, Array]  # rows and columns, each (H, W, N)
INTERPOLATIONS = ("bilinear", "nearest")


class Resampling(Layer):
    """Each output pixel is read from a point of the input, which a subclass chooses.

    Beyond the edge, `fill_mode` "nearest" repeats the edge pixels, "reflect" mirrors the image and "constant" is zero.
    """

    is_base = takes_images = True

    def __init__(self, fill_mode: str = "nearest", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.fill_mode = one_of("fill_mode", fill_mode, ("nearest", "constant", "reflect"))

    def source_points(self, shape: Shape, step: Step) -> Points | None:
        """None leaves the images as they are."""
        raise NotImplementedError

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        points = self.source_points(x.shape, step)
        if points is not None and self.fill_mode == "reflect":
            points = reflected(points[0], x.shape[0], step), reflected(points[1], x.shape[1], step)
        return x if points is None else sample_bilinear(step, x, *points, self.fill_mode != "constant"), points

    def backward(self, dy: Array, points: Cache, step: Step) -> tuple[Array, Grads]:
        if points is None:
            return dy, {}
        rows, columns = points
        return sample_bilinear_backward(step, dy, rows, columns, self.fill_mode != "constant"), {}


class Affine(Resampling):
    """Always the same change, also in inference: a turn in degrees, a shift in fractions of (height, width), a zoom."""

    def __init__(
        self, rotation: float = 0.0, shift: float | Sequence[float] = 0.0, zoom: float = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.rotation = number("rotation", rotation, least=-360)
        self.shift = tuple(number("shift", fraction, least=-1, below=1) for fraction in two("shift", shift))
        self.zoom = number("zoom", zoom, least=-0.99)

    def source_points(self, shape: Shape, step: Step) -> Points:
        turn, slant, zoom = (step.full(shape[2:3], value) for value in (math.radians(self.rotation), 0, 1 + self.zoom))
        return affine_points(shape, turn, slant, self.shift, (zoom, zoom), step)


def affine_points(
    shape: Shape, turn: Array, slant: Array, shift: Sequence[Array], zoom: Sequence[Array], step: Step
) -> Points:
    """Output point p comes from centre + Rotate (shift + Shear Zoom (p − centre)). Amounts are (N,), angles radians."""
    xp, (height, width) = step.xp, shape[:2]
    centre_y, centre_x = (height - 1) / 2, (width - 1) / 2
    y = (xp.arange(height, dtype=step.dtype) - centre_y)[:, None, None] * zoom[0]  # (H, 1, N)
    x = (xp.arange(width, dtype=step.dtype) - centre_x)[None, :, None] * zoom[1]  # (1, W, N)
    x = x + (shift[1] * width - y * xp.sin(slant))
    y = shift[0] * height + y * xp.cos(slant)
    sin, cos = xp.sin(turn), xp.cos(turn)
    return x * sin + (centre_y + y * cos), x * cos + (centre_x - y * sin)


def reflected(places: Array, size: int, step: Step) -> Array:
    """Fold places on an axis into the image. Mirrored at −0.5 and at size − 0.5, it repeats every 2 · size."""
    periods = (places + 0.5) / (2 * size)
    return abs(periods - step.xp.floor(periods + 0.5)) * (2 * size) - 0.5


def sample_bilinear(step: Step, x: Array, rows: Array, columns: Array, repeat_edge: bool) -> Array:
    """Read x (H, W, N, C) at the points (rows, columns), each (H, W, N), between the four pixels around each."""
    bordered, corners, down, across = _cells(step, x.shape, rows, columns, repeat_edge)
    bordered[1:-2, 1:-2] = x
    top_left, top_right, bottom_left, bottom_right = bordered.reshape(-1, x.shape[-1]).take(corners, axis=0)
    return _between(_between(top_left, top_right, across), _between(bottom_left, bottom_right, across), down)


def sample_bilinear_backward(step: Step, dy: Array, rows: Array, columns: Array, repeat_edge: bool) -> Array:
    """Each input pixel collects from the outputs that it went into, with the same weights."""
    bordered, corners, down, across = _cells(step, dy.shape, rows, columns, repeat_edge)
    shares = [vertical * horizontal * dy for vertical in (1 - down, down) for horizontal in (1 - across, across)]
    step.xp.add.at(bordered.reshape(-1, dy.shape[-1]), corners, step.xp.stack(shares))
    return bordered[1:-2, 1:-2]


def _cells(step: Step, shape: Shape, rows: Array, columns: Array, repeat_edge: bool) -> tuple[Array, ...]:
    """A blank bordered image, each point's four pixels in it, (4, H, W, N), and how far it lies past the first."""
    xp, (height, width, samples, channels) = step.xp, shape
    beyond = 0 if repeat_edge else 1  # how far a point may lie on the border of zeros
    rows, columns = xp.clip(rows, -beyond, height - 1 + beyond), xp.clip(columns, -beyond, width - 1 + beyond)
    top, left, row_length = xp.floor(rows), xp.floor(columns), (width + 3) * samples
    cell = top.astype(np.int64) * row_length + left.astype(np.int64) * samples + xp.arange(samples)
    corners = xp.stack([cell + (i * row_length + j * samples) for i in (1, 2) for j in (1, 2)])
    bordered = step.full((height + 3, width + 3, samples, channels), 0)
    return bordered, corners, (rows - top)[..., None], (columns - left)[..., None]


def _between(start: Array, end: Array, fraction: Array) -> Array:
    return start + fraction * (end - start)
