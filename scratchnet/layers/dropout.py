"""Zeroing random activations while training."""

from typing import Any

from scratchnet.backend import Array, Shape, Step
from scratchnet.config import number
from scratchnet.layers.base import Cache, Grads, Layer
from scratchnet.utils import seed_or_next


class Dropout(Layer):
    """Drops each value with probability `rate`, and scales the rest up so that the mean stays the same."""

    saved_attributes = ("seed",)

    def __init__(self, rate: float, *, seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rate = number("rate", rate, below=1)
        self.seed = seed_or_next(seed)

    def mask_shape(self, x: Array) -> Shape:
        return x.shape

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        if not step.training or self.rate == 0:
            return x, None
        kept = step.bernoulli(self.seed, self.mask_shape(x), 1 - self.rate)
        return x * kept / (1 - self.rate), kept

    def backward(self, dy: Array, kept: Cache, step: Step) -> tuple[Array, Grads]:
        """Forward multiplied by a constant mask, so backward multiplies by the same one."""
        return dy if kept is None else dy * kept / (1 - self.rate), {}


class SpatialDropout2D(Dropout):
    """Drops whole channels of each image. Neighbouring pixels are too alike for dropping one to hide much."""

    takes_images = True

    def mask_shape(self, x: Array) -> Shape:
        return x.shape[2:]  # (N, C), the same at every pixel
