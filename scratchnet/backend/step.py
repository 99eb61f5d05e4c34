"""The context that forward and backward run in."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from scratchnet.backend.device import Array, Shape
from scratchnet.backend.random import random_bits
from scratchnet.backend.workers import Shard


class Step:
    """One worker's pass over its rows of one batch: the array module, the mode, random numbers and the results."""

    def __init__(
        self, shard: Shard, dtype: DTypeLike, *, training: bool = False, with_backward: bool = True, number: Array = 0
    ) -> None:
        self.shard, self.device, self.xp = shard, shard.device, shard.xp
        self.dtype: np.dtype[Any] = np.dtype(dtype)
        self.batch_size = shard.batch_size  # over all workers
        self.training = training  # dropout and augmentation act, and BatchNorm uses the batch's statistics
        self.with_backward = with_backward  # if not, caches need not be kept
        self.number = number  # training steps taken before this one
        self.gradients: dict[Any, Array] = {}  # by Weight
        self.updates: list[Callable[[], None]] = []  # changes to layers, made once when all workers are done

    def full(self, shape: Shape, value: float) -> Array:
        return self.xp.full(shape, value, dtype=self.dtype)

    def matmul(self, a: Array, b: Array) -> Array:
        return a @ b

    def channel_sums(self, x: Array) -> Array:
        """(..., N, C) -> (C,)."""
        return x.sum(axis=tuple(range(x.ndim - 1)))

    def values_per_channel(self, x: Array) -> int:
        """In the whole batch, of which x (..., N, C) is this step's part."""
        return self.batch_size * math.prod(x.shape[:-2])

    def batch_mean(self, sums: Array, x: Array) -> Array:
        """From sums over each channel of x, the means over the whole batch."""
        return self.shard.sum(sums) / self.values_per_channel(x)

    def uniform(self, seed: int, shape: Shape) -> Array:
        """Numbers from 0 to 1, of shape (..., N, C)."""
        return random_bits(self.xp, seed, self.number, self.shard.rows.start, shape).astype(self.dtype) * 2.0**-32

    def bernoulli(self, seed: int, shape: Shape, probability: float) -> Array:
        """Booleans of shape (..., N, C), each true with the given probability."""
        limit = np.uint32(probability * (2**32 - 1))
        return random_bits(self.xp, seed, self.number, self.shard.rows.start, shape) <= limit

    def add_gradient(self, weight: Any, gradient: Array) -> None:
        """A weight that is used in several places gets the sum of their gradients."""
        self.gradients[weight] = self.gradients[weight] + gradient if weight in self.gradients else gradient
