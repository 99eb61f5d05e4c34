"""Layers that move values without changing them. Backward moves the gradients the opposite way."""

import math
from collections.abc import Sequence
from typing import Any

from scratchnet.backend import Array, Shape, Step, batch_first, batch_inside, sample_shape
from scratchnet.config import pair, two
from scratchnet.layers.base import Cache, Grads, Layer


class Reshape(Layer):
    """Gives each sample a new shape, keeping its values in row-major order. One size may be -1."""

    def __init__(self, target_shape: Sequence[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.target_shape = tuple(target_shape)

    def build(self, input_shape: Shape) -> None:
        size, known = math.prod(input_shape), math.prod(n for n in self.target_shape if n != -1)
        if not self.target_shape or known < 1 or (size % known if -1 in self.target_shape else size != known):
            raise ValueError(f"samples of shape {input_shape} cannot be reshaped to {self.target_shape}.")

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        return _reshape_samples(x, self.target_shape, step), sample_shape(x)

    def backward(self, dy: Array, shape: Cache, step: Step) -> tuple[Array, Grads]:
        return _reshape_samples(dy, shape, step), {}


def _reshape_samples(x: Array, shape: Shape, step: Step) -> Array:
    samples = batch_first(x)
    return step.xp.ascontiguousarray(batch_inside(samples.reshape(len(samples), *shape)))


class Flatten(Reshape):
    """(H, W, C) -> (H·W·C,)."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__((-1,), **kwargs)

    def get_config(self) -> dict[str, Any]:
        return {name: value for name, value in super().get_config().items() if name != "target_shape"}


class ZeroPadding2D(Layer):
    """Adds a border of zeros: one width for all sides, (rows, columns), or ((top, bottom), (left, right))."""

    takes_images = True

    def __init__(self, padding: int | Sequence[int] | Sequence[Sequence[int]] = 1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.padding = tuple(pair("padding", sides, least=0) for sides in two("padding", padding))

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        return step.xp.pad(x, (*self.padding, (0, 0), (0, 0))), x.shape

    def backward(self, dy: Array, shape: Cache, step: Step) -> tuple[Array, Grads]:
        (top, _), (left, _) = self.padding
        return dy[top : top + shape[0], left : left + shape[1]], {}
