"""Muon (Keller Jordan and others, 2024), which reaches an accuracy in fewer epochs than Adam."""

from collections.abc import Sequence
from typing import Any

from scratchnet.backend import Array, Step
from scratchnet.config import whole_number
from scratchnet.optimizers.base import LearningRate
from scratchnet.optimizers.rules import Adam

ADAM_RMS = 0.2  # the usual size of Adam's steps, in learning rates. Matching it lets one rate serve both rules.


class Muon(Adam):
    """Moves each kernel equally far in all the directions that its momentum has. Other weights follow Adam.

    A gradient is mostly a few strong directions, so plain steps learn the weak ones slowly.
    """

    checks = Adam.checks | {"ns_steps": whole_number}

    def __init__(self, learning_rate: LearningRate = 1e-3, *, ns_steps: int = 5, **kwargs: Any) -> None:
        super().__init__(learning_rate, **kwargs)
        self.ns_steps = ns_steps

    def update(self, w: Array, g: Array, slots: Sequence[Array], rate: Array, step: Step) -> None:
        if w.ndim < 2:
            return super().update(w, g, slots, rate[0:1], step)
        velocity = slots[0]
        velocity *= self.beta_1
        velocity += g
        ahead = (g + self.beta_1 * velocity).reshape(-1, w.shape[-1])  # Nesterov's, as (inputs, outputs)
        direction = orthogonalized(ahead, self.ns_steps, step)
        w -= rate[1:2] * (ADAM_RMS * max(ahead.shape) ** 0.5) * direction.reshape(w.shape)
        return None

    def step_size(self, learning_rate: Array, t: Array, step: Step) -> Array:
        """Adam's, and the kernels'."""
        return step.xp.concatenate([super().step_size(learning_rate, t, step), learning_rate])


def orthogonalized(x: Array, steps: int, step: Step) -> Array:
    """From x = U S Vᵀ, roughly U Vᵀ. Each Newton-Schulz step applies a polynomial to S that draws it towards 1."""
    if len(x) < x.shape[1]:
        return orthogonalized(x.T, steps, step).T
    x = x / step.xp.sqrt((x * x).sum() + 1e-20)
    for _ in range(steps):
        square = x.T @ x  # V S² Vᵀ
        x = 3.4445 * x + x @ (2.0315 * (square @ square) - 4.775 * square)
    return x
