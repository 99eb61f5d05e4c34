"""Layers where paths meet. They take a list of arrays, so backward returns a list of gradients."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from scratchnet.backend import Array, Shape, Step
from scratchnet.layers.base import Cache, Grads, Layer


class Merge(Layer):
    """Inputs broadcast as their samples would: (C,) and (1, 1, C) both stand at every pixel of (H, W, C)."""

    is_base = takes_list = True

    def build(self, input_shape: Any) -> None:
        try:
            np.broadcast_shapes(*input_shape)
        except ValueError:
            raise ValueError(f"its inputs need one shape, or sizes of 1; got samples of {input_shape}.") from None

    def get_config(self) -> dict[str, Any]:
        return {name: value for name, value in super().get_config().items() if name != "input_shape"}


def summed_to(shape: Shape, dy: Array) -> Array:
    """Broadcasting copies a value to many places, so its gradient is the sum over them."""
    padded = (1,) * (dy.ndim - len(shape)) + shape
    axes = tuple(axis for axis, size in enumerate(padded) if size != dy.shape[axis])
    return (dy.sum(axis=axes) if axes else dy).reshape(shape)


class Add(Merge):
    """y = x₁ + x₂ + …, so every input gets dy as it is."""

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        return sum(x[1:], x[0]), [each.shape for each in x]

    def backward(self, dy: Array, shapes: Cache, step: Step) -> tuple[Array, Grads]:
        return [summed_to(shape, dy) for shape in shapes], {}


class Average(Merge):
    """y = (x₁ + x₂ + …) / n."""

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        return sum(x[1:], x[0]) / len(x), [each.shape for each in x]

    def backward(self, dy: Array, shapes: Cache, step: Step) -> tuple[Array, Grads]:
        share = dy / len(shapes)
        return [summed_to(shape, share) for shape in shapes], {}


class Multiply(Merge):
    """y = x₁ · x₂ · …, so every input gets dy times all the others."""

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        return math.prod(x[1:], start=x[0]), x

    def backward(self, dy: Array, x: Cache, step: Step) -> tuple[Array, Grads]:
        others = [[each for m, each in enumerate(x) if m != n] for n in range(len(x))]
        return [summed_to(own.shape, math.prod(rest, start=dy)) for own, rest in zip(x, others, strict=True)], {}


class Concatenate(Merge):
    """Joins its inputs along `axis`, counted with the batch as 0. Backward cuts dy at the same places."""

    def __init__(self, axis: int = -1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.axis = axis

    def build(self, input_shape: Any) -> None:
        rank = len(input_shape[0]) + 1
        if not 0 < abs(self.axis) < rank:
            raise ValueError(f"axis must name an axis of a sample, 1 to {rank - 1} or negative; got {self.axis}.")
        axis = self.axis % rank - 1  # of a sample
        if len({(len(shape), shape[:axis], shape[axis + 1 :]) for shape in input_shape}) > 1:
            raise ValueError(f"its inputs may differ only along axis {self.axis}; got samples of {input_shape}.")
        self.inside_axis = axis + 1 if axis == rank - 2 else axis  # the batch stands just before the channels

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        return step.xp.concatenate(x, axis=self.inside_axis), [each.shape[self.inside_axis] for each in x]

    def backward(self, dy: Array, sizes: Cache, step: Step) -> tuple[Array, Grads]:
        before = (slice(None),) * self.inside_axis
        return [dy[(*before, slice(*part))] for part in pairwise([0, *accumulate(sizes)])], {}


def add(inputs: Sequence[Any], **kwargs: Any) -> Any:
    """`Add()(inputs)`."""
    return Add(**kwargs)(inputs)


def average(inputs: Sequence[Any], **kwargs: Any) -> Any:
    """`Average()(inputs)`."""
    return Average(**kwargs)(inputs)


def multiply(inputs: Sequence[Any], **kwargs: Any) -> Any:
    """`Multiply()(inputs)`."""
    return Multiply(**kwargs)(inputs)


def concatenate(inputs: Sequence[Any], axis: int = -1, **kwargs: Any) -> Any:
    """`Concatenate(axis)(inputs)`."""
    return Concatenate(axis, **kwargs)(inputs)
