"""The context that forward and backward run in."""

import math
from collections.abc import Callable
from typing import Any

from numpy.typing import DTypeLike

from scratchnet.backend.device import Array, Shape
from scratchnet.backend.primitives import BOOL, Primitives, twinned
from scratchnet.backend.random import bernoulli_limit, random_factors
from scratchnet.backend.workers import Shard


class Step(Primitives):
    """One worker's pass over its rows of one batch: the primitives, the mode, random numbers and the results."""

    def __init__(
        self,
        shard: Shard,
        dtype: DTypeLike,
        *,
        training: bool = False,
        with_backward: bool = True,
        learning: bool = True,
        number: Array | int = 0,
    ) -> None:
        super().__init__(shard.device, dtype)
        self.shard = shard
        self.training = training  # dropout and augmentation act, and BatchNorm uses the batch's statistics
        self.with_backward = with_backward  # if not, forward may skip what only backward needs
        self.learning = learning  # if not, backward is run for dx alone
        self.number = number  # training steps taken before this one
        self.last_in_backward: object = None  # nothing before this layer learns
        self.gradients: dict[Any, Array] = {}  # by Weight
        self.updates: list[Callable[[], None]] = []  # changes to layers, made once when all workers are done

    @property
    def batch_size(self) -> int:
        """Rows in the whole batch, over all workers."""
        return self.shard.batch_size

    def needs_dx(self, layer: object) -> bool:
        """If not, the layer's backward may return None for it."""
        return layer is not self.last_in_backward

    def values_per_channel(self, x: Array) -> int:
        """In the whole batch, of which x (..., N, C) is this step's part."""
        return self.batch_size * math.prod(x.shape[:-2])

    def batch_mean(self, sums: Array, x: Array) -> Array:
        """From sums over each channel of x, the means over the whole batch."""
        return self.shard.sum(sums) / self.values_per_channel(x)

    @twinned
    def uniform(self, seed: int, shape: Shape) -> Array:
        """Numbers from 0 to 1, of shape (..., N, C)."""
        of_pixel, of_channel = self._random_factors(seed, shape)
        return self.copy(of_pixel * of_channel).reshape(shape) * 2.0**-32

    @twinned
    def bernoulli(self, seed: int, shape: Shape, probability: float) -> Array:
        """Booleans of shape (..., N, C), each true with the given probability."""
        of_pixel, of_channel = self._random_factors(seed, shape)
        out, limit = self.empty((len(of_pixel), len(of_channel)), BOOL), bernoulli_limit(probability)
        for block in self.device.blocks(len(out), of_channel.nbytes):
            bits = self.xp.multiply(of_pixel[block], of_channel, out=self.empty(out[block].shape, of_channel.dtype))
            self.xp.less_equal(bits, limit, out=out[block])
        return out.reshape(shape)

    def _random_factors(self, seed: int, shape: Shape) -> tuple[Array, Array]:
        return random_factors(self.xp, seed, self.number, self.shard.rows, math.prod(shape[:-2]), shape[-1])
