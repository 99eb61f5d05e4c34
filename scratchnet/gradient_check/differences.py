"""Comparing gradients with the slopes that nudging the inputs shows."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from scratchnet.backend import Shape

NUDGE = 1e-6
ROUNDING = 50 * np.finfo(np.float64).eps  # of a forward pass, relative to its terms
JITTER = 0.03  # to step off a kink


class TensorCheck(NamedTuple):
    name: str
    shape: Shape
    checked: int  # entries compared
    kinks: int  # entries left out, because the slope differs on their two sides
    error: float  # the largest, relative to the tensor's largest gradient

    def passed(self, tolerance: float) -> bool:
        return self.checked > 0 and self.error <= tolerance


class Function(NamedTuple):
    """A scalar function of some arrays, which it reads afresh at each call."""

    tensors: list[tuple[str, np.ndarray]]
    terms: Callable[[], np.ndarray]  # the function is their sum
    gradients: Callable[[], Sequence[list[np.ndarray]]]  # by each way of computing them, one for each tensor


def compare(function: Function, entries: int, tolerance: float, rng: np.random.Generator) -> list[list[TensorCheck]]:
    """For each way of computing the gradients, a check of each tensor."""
    ways = _compare_here(function, entries, tolerance, rng)
    if not any(check.kinks for checks in ways for check in checks):
        return ways
    # Kinks can hide everything, as on a blank image. Nearby there are almost none, so check there too.
    for _, tensor in function.tensors:
        tensor += JITTER * (tensor.std() or 1) * rng.standard_normal(tensor.shape)
    return [
        [
            TensorCheck(a.name, a.shape, a.checked + b.checked, a.kinks + b.kinks, np.max([a.error, b.error]))
            for a, b in zip(here, nearby, strict=True)
        ]
        for here, nearby in zip(ways, _compare_here(function, entries, tolerance, rng), strict=True)
    ]


def _compare_here(
    function: Function, entries: int, tolerance: float, rng: np.random.Generator
) -> list[list[TensorCheck]]:
    here, ways = function.terms(), function.gradients()
    noise = ROUNDING * np.abs(here).sum() / NUDGE

    def slope(tensor: np.ndarray, index: int, nudge: float) -> float:
        value = tensor.flat[index]
        tensor.flat[index] = value + nudge
        there = function.terms()
        tensor.flat[index] = value
        return (there - here).sum() / nudge

    results: list[list[TensorCheck]] = [[] for _ in ways]
    for (name, tensor), *gradients in zip(function.tensors, *ways, strict=True):
        chosen = rng.choice(tensor.size, min(entries, tensor.size), replace=False)
        left, right = (np.array([slope(tensor, index, nudge) for index in chosen]) for nudge in (-NUDGE, NUDGE))
        numeric = (left + right) / 2
        for checks, gradient in zip(results, gradients, strict=True):
            # Where the true gradient is zero, only rounding is left to measure against.
            scale = max(np.abs(gradient).max(), np.abs(numeric).max()) + noise / tolerance + 1e-300
            errors = np.abs(gradient.flat[chosen] - numeric) / scale
            bend = np.abs(right - left) / scale
            kink = (errors > tolerance) & (bend > np.minimum(errors, 100 * tolerance))
            error = float(errors[~kink].max(initial=0))
            checks.append(TensorCheck(name, tensor.shape, int((~kink).sum()), int(kink.sum()), error))
    return results
