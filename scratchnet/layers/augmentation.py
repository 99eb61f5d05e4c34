"""Random distortions that make more training images out of the same ones."""

import math
from collections.abc import Sequence
from typing import Any

from scratchnet.backend import Array, Shape, Step, Window
from scratchnet.config import number, one_of, two, whole_number
from scratchnet.layers.base import Cache, Grads, Layer
from scratchnet.layers.pooling import max_pool, max_pool_backward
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
        turn, slant, move_y, move_x, zoom_y, zoom_x, flip_y, flip_x = 2 * step.uniform(self.seed, (shape[2], 8)).T - 1
        zoom_y, zoom_x = 1 + self.zoom * zoom_y, 1 + self.zoom * zoom_x
        if "vertical" in (self.flip or ""):
            zoom_y *= step.xp.sign(flip_y)
        if "horizontal" in (self.flip or ""):
            zoom_x *= step.xp.sign(flip_x)
        shift = move_y * self.shift[0], move_x * self.shift[1]
        turn, slant = turn * math.radians(self.rotation), slant * math.radians(self.shear)
        return affine_points(shape, turn, slant, shift, (zoom_y, zoom_x), step)


class RandomElastic(Resampling):
    """While training, bends each image smoothly, by random cosines with up to `waves` half periods along a side.

    A pixel typically moves by `strength` times the side.
    """

    saved_attributes = ("seed",)

    def __init__(self, strength: float = 0.03, waves: int = 4, *, seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.strength = number("strength", strength, below=1)
        self.waves = whole_number("waves", waves)
        self.seed = seed_or_next(seed)

    def source_points(self, shape: Shape, step: Step) -> Points | None:
        if not step.training:
            return None
        xp, (height, width, samples, _) = step.xp, shape
        y, x, waves = (xp.arange(size, dtype=step.dtype) for size in (height, width, self.waves))
        down, across = (xp.cos((at[:, None] + 0.5) * (waves + 1) * (math.pi / len(at))) for at in (y, x))
        patterns = (down[:, None, :, None] * across[None, :, None, :]).reshape(height * width, -1)  # variance 1/4
        amounts = (2 * step.uniform(self.seed, (self.waves**2, samples, 2)) - 1).reshape(self.waves**2, -1)  # 1/3
        moves = step.matmul(patterns, amounts * (self.strength * 12**0.5 / self.waves)).reshape(height, width, -1, 2)
        return y[:, None, None] + height * moves[..., 0], x[:, None] + width * moves[..., 1]


class RandomThickness(Layer):
    """While training, makes each image's strokes thicker or thinner, by up to `amount` of a pixel on either side.

    It blends the image with the largest, or the smallest, value around each pixel.
    """

    takes_images = True
    saved_attributes = ("seed",)

    def __init__(self, amount: float = 0.5, *, seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.amount = number("amount", amount, below=1)
        self.seed = seed_or_next(seed)

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        if not step.training:
            return x, None
        change = self.amount * (2 * step.uniform(self.seed, (x.shape[2], 1)) - 1)  # (N, 1)
        sign, window = step.xp.sign(change), Window.over(x.shape, (3, 3), (1, 1), "same")
        extreme, wins = max_pool(step, x * sign, window)  # min(x) = −max(−x)
        blend = change * sign
        return (1 - blend) * x + change * extreme, (blend, window, wins)

    def backward(self, dy: Array, cache: Cache, step: Step) -> tuple[Array, Grads]:
        if cache is None:
            return dy, {}
        blend, window, wins = cache
        return (1 - blend) * dy + max_pool_backward(step, blend * dy, window, wins), {}
