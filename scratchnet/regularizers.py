"""Penalties on weights, added to the loss."""

from scratchnet.backend import Array
from scratchnet.config import Configurable, number, resolve


class Regularizer(Configurable):
    """A subclass gives the scalar `penalty` of a weight, and its `gradient`, shaped like the weight."""

    def penalty(self, w: Array) -> Array:
        raise NotImplementedError

    def gradient(self, w: Array) -> Array:
        raise NotImplementedError


class L2(Regularizer):
    """l2 · Σ w²."""

    def __init__(self, l2: float = 0.01) -> None:
        self.l2 = number("l2", l2)

    def penalty(self, w: Array) -> Array:
        return self.l2 * (w * w).sum()

    def gradient(self, w: Array) -> Array:
        return 2 * self.l2 * w


l2 = L2


def get(regularizer: str | Regularizer | None) -> Regularizer | None:
    """From "l2", None, or a regularizer itself."""
    return None if regularizer is None else resolve("regularizer", regularizer, Regularizer, {"l2": L2})
