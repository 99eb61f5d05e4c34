"""Pixel scaling as a layer, so that it is saved with the model."""

import math
from typing import Any

from scratchnet.backend import Array, Step
from scratchnet.config import number
from scratchnet.layers.base import Cache, Grads, Layer


class Rescaling(Layer):
    """y = scale · x + offset."""

    def __init__(self, scale: float, offset: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.scale = number("scale", scale, least=-math.inf)
        self.offset = number("offset", offset, least=-math.inf)

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        return self.scale * x + self.offset, None

    def backward(self, dy: Array, cache: Cache, step: Step) -> tuple[Array, Grads]:
        return self.scale * dy, {}
