"""Penalties on weights, added to the loss."""

from scratchnet.backend import Array, module_of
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


class L1(Regularizer):
    """l1 · Σ |w|."""

    def __init__(self, l1: float = 0.01) -> None:
        self.l1 = number("l1", l1)

    def penalty(self, w: Array) -> Array:
        return self.l1 * abs(w).sum()

    def gradient(self, w: Array) -> Array:
        return self.l1 * module_of(w).sign(w)


class L1L2(L1, L2):
    """l1 · Σ |w| + l2 · Σ w²."""

    def __init__(self, l1: float = 0.0, l2: float = 0.0) -> None:
        self.l1, self.l2 = number("l1", l1), number("l2", l2)

    def penalty(self, w: Array) -> Array:
        return L1.penalty(self, w) + L2.penalty(self, w)

    def gradient(self, w: Array) -> Array:
        return L1.gradient(self, w) + L2.gradient(self, w)


l1, l2, l1_l2 = L1, L2, L1L2
BY_NAME: dict[str, type[Regularizer]] = {"l1": L1, "l2": L2, "l1_l2": L1L2}


def get(regularizer: str | Regularizer | None) -> Regularizer | None:
    """From a name such as "l2", None, or a regularizer itself."""
    return None if regularizer is None else resolve("regularizer", regularizer, Regularizer, BY_NAME)
