"""Random distortions that make more training images out of the same ones."""

import math
from collections.abc import Sequence
from typing import Any

from scratchnet.backend import Array, Shape, Step
from scratchnet.config import number, one_of, two
from scratchnet.layers.base import Cache, Grads, Layer
from scratchnet.layers.resampling import INTERPOLATIONS, Points, Resampling, affine_points
from scratchnet.utils import seed_or_next

FLIPS = (None, "horizontal", "vertical", "horizontal_and_vertical")
Factor = float | Sequence[float]  # a limit on both sides of 0, or (lowest, highest)


class RandomAffine(Resampling):
    """While training, distorts each image differently. Every amount is drawn uniformly from ± its limit.

    rotation, shear: degrees.
    shift: a fraction of the side, or a (height, width) pair of them.
    zoom: each axis is scaled by its own factor from 1 ± zoom.
    flip: "horizontal", "vertical" or "horizontal_and_vertical", each for half of the images.
    """

    augments = True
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


class RandomResampling(Resampling):
    """Keras's layers, which each make one kind of change while training."""

    is_base = augments = True
    saved_attributes = ("seed",)

    def __init__(
        self, fill_mode: str = "reflect", interpolation: str = "bilinear", seed: int | None = None, **kwargs: Any
    ) -> None:
        super().__init__(fill_mode, **kwargs)
        self.interpolation = one_of("interpolation", interpolation, INTERPOLATIONS)
        self.seed = seed_or_next(seed)

    def change(self, first: Array, second: Array) -> dict[str, Any]:
        """A turn, shift or zoom for `affine_points`, from two draws between 0 and 1 for each image."""
        raise NotImplementedError

    def source_points(self, shape: Shape, step: Step) -> Points | None:
        if not step.training:
            return None
        zero = step.full(shape[2:3], 0)
        unchanged = {"turn": zero, "slant": zero, "shift": (0, 0), "zoom": (zero + 1, zero + 1)}
        change = self.change(*step.uniform(self.seed, (shape[2], 2)).T)
        rows, columns = affine_points(shape, step=step, **unchanged | change)
        if self.interpolation == "nearest":
            return step.xp.floor(rows + 0.5), step.xp.floor(columns + 0.5)
        return rows, columns


class RandomRotation(RandomResampling):
    """Turns each image by up to `factor` of a full circle. A pair gives the range, counted anticlockwise."""

    def __init__(self, factor: Factor, *options: Any, **kwargs: Any) -> None:
        super().__init__(*options, **kwargs)
        self.factor = _range("factor", factor)

    def change(self, first: Array, second: Array) -> dict[str, Any]:
        return {"turn": 2 * math.pi * _within(self.factor, first)}


class RandomTranslation(RandomResampling):
    """Moves each image by up to these fractions of its sides. A pair gives the range, counted down or to the right."""

    def __init__(self, height_factor: Factor, width_factor: Factor, *options: Any, **kwargs: Any) -> None:
        super().__init__(*options, **kwargs)
        self.height_factor = _range("height_factor", height_factor)
        self.width_factor = _range("width_factor", width_factor)

    def change(self, first: Array, second: Array) -> dict[str, Any]:
        return {"shift": (-_within(self.height_factor, first), -_within(self.width_factor, second))}


class RandomZoom(RandomResampling):
    """Zooms each image out (positive) or in by up to these fractions. Without `width_factor` it keeps its shape."""

    def __init__(self, height_factor: Factor, width_factor: Factor | None = None, *options: Any, **kwargs: Any) -> None:
        super().__init__(*options, **kwargs)
        self.height_factor = _range("height_factor", height_factor)
        self.width_factor = None if width_factor is None else _range("width_factor", width_factor)

    def change(self, first: Array, second: Array) -> dict[str, Any]:
        down = 1 + _within(self.height_factor, first)
        return {"zoom": (down, 1 + _within(self.width_factor, second) if self.width_factor else down)}


def _range(what: str, factor: Any) -> tuple[float, ...]:
    ends = factor if isinstance(factor, tuple | list) else (-number(what, factor, least=-1), factor)
    if len(ends) != 2 or any(number(what, end, least=-math.inf) ** 2 > 1 for end in ends):
        raise ValueError(f"{what} must be a number from -1 to 1, or a (lowest, highest) pair of them; got {factor!r}.")
    return tuple(sorted(map(float, ends)))


def _within(ends: Sequence[float], draw: Array) -> Array:
    return ends[0] + (ends[1] - ends[0]) * draw


class RandomFlip(Layer):
    """While training, mirrors half of the images on each axis that `mode` names."""

    takes_images = augments = True
    saved_attributes = ("seed",)

    def __init__(self, mode: str = "horizontal_and_vertical", seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.mode = one_of("mode", mode, FLIPS[1:])
        self.seed = seed_or_next(seed)

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        if step.training:
            chosen = step.bernoulli(self.seed, (x.shape[2], 2), 0.5)
            x = step.xp.where(chosen[:, :1], x[::-1], x) if "vertical" in self.mode else x
            x = step.xp.where(chosen[:, 1:], x[:, ::-1], x) if "horizontal" in self.mode else x
        return x, None

    def backward(self, dy: Array, cache: Cache, step: Step) -> tuple[Array, Grads]:
        """A flip undoes itself, and one step always draws the same flips."""
        return self.forward(dy, step)[0], {}


class RandomLines(Layer):
    """While training, draws a line of `value` near one edge of a share `rate` of the images, as ruled paper leaves."""

    takes_images = augments = True
    saved_attributes = ("seed",)

    def __init__(self, rate: float = 0.04, value: float = 1.0, seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rate, self.value = number("rate", rate, below=1), number("value", value, least=-math.inf)
        self.seed = seed_or_next(seed)

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        if not step.training:
            return x, 0
        xp, (chance, place, length) = step.xp, step.uniform(self.seed, (x.shape[2], 3)).T
        rows, columns = (xp.arange(side, dtype=step.dtype) - (side - 1) / 2 for side in x.shape[:2])  # from the centre
        rows, columns = rows[:, None, None], columns[:, None]
        place = (xp.sign(place - 0.5) + 2 * place - 1) / 4  # in the outer quarters, as a fraction of the side

        def line(across: Array, along: Array, is_drawn: Array) -> Array:
            reached = abs(along) < (1 + length) / 4 * len(along)
            return xp.clip(1.2 - abs(across - place * (len(across) - 1)), 0, 1) * is_drawn * reached  # (H, W, N)

        cover = line(rows, columns, chance < self.rate / 2) + line(columns, rows, chance > 1 - self.rate / 2)
        return x + cover[..., None] * (self.value - x), cover[..., None]

    def backward(self, dy: Array, cover: Cache, step: Step) -> tuple[Array, Grads]:
        return dy * (1 - cover), {}
