"""The context that forward and backward run in."""

from collections.abc import Callable
from typing import Any

from numpy.typing import DTypeLike

from scratchnet.backend.device import Array, Shape
from scratchnet.backend.primitives import Primitives
from scratchnet.backend.random import LEVELS, random_levels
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
        number: int = 0,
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

    def sum_across_workers(self, part: Array) -> Array:
        return self.shard.sum(part)

    def uniform(self, seed: int, shape: Shape) -> Array:
        """Numbers in (0, 1) of shape (..., N, C)."""
        return (self.copy(self._levels(seed, shape)) + 0.5) / LEVELS

    def bernoulli(self, seed: int, shape: Shape, probability: float) -> Array:
        """Booleans of shape (..., N, C), each true with the given probability."""
        highest_true = max(round(probability * LEVELS) - 1, 0)
        return self.xp.less_equal(self._levels(seed, shape), highest_true, out=self.empty(shape, bool))

    def _levels(self, seed: int, shape: Shape) -> Array:
        return random_levels(self.device, seed, self.number, self.shard.rows, shape)
