"""Random distortions that make more training images out of the same ones."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from scratchnet.backend import Array, Step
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
        """Each output pixel is a weighted mean of the four input pixels around the point that it comes from."""
        if not step.training:
            return x, None
        height, width, samples, channels = x.shape
        rows, columns = self._source_points(height, width, samples, step)  # (H, W, N) each
        sample = step.xp.arange(samples, dtype=np.int64)
        beside = [(at * samples + sample, weight) for at, weight in self._neighbours(columns, width, step)]
        corners = [
            (row * (width * samples) + place, (row_weight * weight)[..., None])
            for row, row_weight in self._neighbours(rows, height, step)
            for place, weight in beside
        ]
        pixels, y = x.reshape(-1, channels), step.full(x.shape, 0)
        for place, weight in corners:
            y += weight * pixels.take(place, axis=0)
        return y, corners

    def backward(self, dy: Array, corners: Cache, step: Step) -> tuple[Array, Grads]:
        """Each input pixel collects from the outputs that it went into, with the same weights."""
        if corners is None:
            return dy, {}
        dx = step.full(dy.shape, 0)
        for place, weight in corners:
            step.xp.add.at(dx.reshape(-1, dy.shape[-1]), place, weight * dy)
        return dx, {}

    def _source_points(self, height: int, width: int, samples: int, step: Step) -> tuple[Array, Array]:
        """Output point p comes from centre + Rotate (shift + Shear Zoom (p − centre))."""
        xp = step.xp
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

    def _neighbours(self, position: Array, size: int, step: Step) -> list[tuple[Array, Array]]:
        """The pixel on either side of each position, as (index, weight)."""
        xp = step.xp
        before = xp.floor(position)
        fraction = position - before
        neighbours = []
        for pixel, weight in ((before, 1 - fraction), (before + 1, fraction)):
            inside = xp.clip(pixel, 0, size - 1)
            if self.fill_mode == "constant":
                weight = weight * (inside == pixel)
            neighbours.append((inside.astype(np.int64), weight))
        return neighbours
