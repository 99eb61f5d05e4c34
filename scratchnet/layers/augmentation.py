"""Random distortions that make more training images out of the same ones."""

import math
from collections.abc import Sequence
from typing import Any

from scratchnet.backend import Shape, Step
from scratchnet.config import number, one_of, two
from scratchnet.layers.resampling import Points, Resampling, affine_points
from scratchnet.utils import seed_or_next

FLIPS = (None, "horizontal", "vertical", "horizontal_and_vertical")


class RandomAffine(Resampling):
    """While training, distorts each image differently. Every amount is drawn uniformly from ± its limit.

    rotation, shear: degrees.
    shift: a fraction of the side, or a (height, width) pair of them.
    zoom: each axis is scaled by its own factor from 1 ± zoom.
    flip: "horizontal", "vertical" or "horizontal_and_vertical", each for half of the images.
    """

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
        super().__init__(fill_mode, **kwargs)
        self.rotation = number("rotation", rotation)
        self.shift = tuple(number("shift", fraction, below=1) for fraction in two("shift", shift))
        self.zoom = number("zoom", zoom, below=1)
        self.shear = number("shear", shear, below=90)
        self.flip = one_of("flip", "horizontal" if flip is True else flip or None, FLIPS)
        self.seed = seed_or_next(seed)

    def source_points(self, shape: Shape, step: Step) -> Points | None:
        if not step.training:
            return None
        draws = 2 * step.uniform(self.seed, (shape[2], 8)) - 1
        turn, slant, move_y, move_x, zoom_y, zoom_x, flip_y, flip_x = draws.T
        zoom_y, zoom_x = 1 + self.zoom * zoom_y, 1 + self.zoom * zoom_x
        if "vertical" in (self.flip or ""):
            zoom_y = zoom_y * step.xp.sign(flip_y)
        if "horizontal" in (self.flip or ""):
            zoom_x = zoom_x * step.xp.sign(flip_x)
        shift = move_y * self.shift[0], move_x * self.shift[1]
        turn, slant = turn * math.radians(self.rotation), slant * math.radians(self.shear)
        return affine_points(shape, turn, slant, shift, (zoom_y, zoom_x), step)
