"""Comparing hand-derived gradients with the slopes of the forward pass."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from scratchnet import losses
from scratchnet.backend import Shape, Step, batch_inside, get_device, solo_step
from scratchnet.config import number, whole_number
from scratchnet.layers import Layer
from scratchnet.layers.base import checked_shape
from scratchnet.tables import text_table
from scratchnet.training.plan import plan

NUDGE = 1e-6  # for the finite differences
ROUNDING = 50 * np.finfo(np.float64).eps  # of a forward pass, relative to its terms
JITTER = 0.03  # to step off a kink


class TensorCheck(NamedTuple):
    name: str
    shape: Shape
    checked: int  # entries compared
    kinks: int  # entries left out, because the slope differs on their two sides
    error: float  # the largest, relative to the tensor's largest gradient


@dataclass(frozen=True, repr=False)
class GradientReport:
    """`ok` says whether every tensor passed. Print it for a table."""

    tensors: list[TensorCheck]
    tolerance: float

    @property
    def ok(self) -> bool:
        return all(map(self._passed, self.tensors))

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        rows = [("Tensor", "Shape", "Checked", "Kinks", "Error", "Result")]
        for t in self.tensors:
            result = "ok" if self._passed(t) else "FAILED"
            rows.append((t.name, str(t.shape), str(t.checked), str(t.kinks), f"{t.error:.1e}", result))
        return text_table(rows, "<<>>><")

    def _passed(self, tensor: TensorCheck) -> bool:
        return tensor.checked > 0 and tensor.error <= self.tolerance


class _Function(NamedTuple):
    """A scalar function of some arrays, which it reads afresh at each call."""

    tensors: list[tuple[str, np.ndarray]]
    terms: Callable[[], np.ndarray]  # the function is their sum
    gradients: Callable[[], list[np.ndarray]]


def gradcheck(
    target: Layer | losses.Loss | str,
    input_shape: Shape | None = None,
    *,
    x: ArrayLike | None = None,
    training: bool = True,
    entries: int = 24,
    tolerance: float = 1e-5,
    seed: int = 0,
) -> GradientReport:
    """Check a copy of a layer, model or loss in float64 on the CPU, at `entries` random entries of each tensor.

    The input is `x`, or random numbers of `input_shape`, which includes the batch: (N, H, W, C). A built model
    needs neither. The outputs are weighted at random, since equal weights would hide BatchNorm's gradient.
    """
    rng = np.random.default_rng(seed)
    entries, tolerance = whole_number("entries", entries), number("tolerance", tolerance)
    if x is None and input_shape is None and isinstance(target, Layer) and target.input_shape:
        input_shape = (4, *target.input_shape)
    if (x is None) == (input_shape is None):
        raise ValueError("Pass either x or input_shape, such as (2, 6, 6, 3) for two images.")
    inputs = np.array(x, np.float64) if input_shape is None else rng.standard_normal(checked_shape(input_shape))
    if inputs.ndim < 2:
        raise ValueError(f"The input needs a batch axis and at least one more; got shape {inputs.shape}.")
    new_step = partial(solo_step, len(inputs), np.float64, training=training)
    with np.errstate(all="ignore"):
        if isinstance(target, Layer):
            function = _of_layer(target, inputs, new_step, rng)
        else:
            function = _of_loss(losses.get(target), inputs, new_step(), rng)
        checks = _compare(function, entries, tolerance, rng)
        if any(check.kinks for check in checks):
            # Kinks can hide everything, as on a blank image. Nearby there are almost none, so check there too.
            for _, tensor in function.tensors:
                tensor += JITTER * (tensor.std() or 1) * rng.standard_normal(tensor.shape)
            checks = [
                TensorCheck(a.name, a.shape, a.checked + b.checked, a.kinks + b.kinks, np.max([a.error, b.error]))
                for a, b in zip(checks, _compare(function, entries, tolerance, rng), strict=True)
            ]
    return GradientReport(checks, tolerance)


def _of_layer(original: Layer, x: np.ndarray, new_step: Callable[[], Step], rng: np.random.Generator) -> _Function:
    layer = copy.deepcopy(original)
    output_shape = layer.connect(x.shape[1:])
    for weight in layer.all_weights:
        weight.move(get_device("cpu"), np.float64)
    planned, weights = plan(layer), layer.trainable_weights
    dy = batch_inside(rng.standard_normal((len(x), *output_shape))).copy()

    def terms() -> np.ndarray:
        return planned.forward(batch_inside(x).copy(), new_step())[0] * dy

    def gradients() -> list[np.ndarray]:
        step, inside = new_step(), batch_inside(x).copy()
        dx = planned.backpropagate(dy.copy(), planned.forward(inside, step)[1], step)
        if getattr(dx, "shape", None) != inside.shape:
            raise ValueError(f"backward must return a dx shaped like x, {inside.shape}; got {np.shape(dx)}.")
        return [np.moveaxis(dx, -2, 0), *(step.gradients[weight] for weight in weights)]

    return _Function([("input", x), *((weight.path, weight.value) for weight in weights)], terms, gradients)


def _of_loss(loss: losses.Loss, outputs: np.ndarray, step: Step, rng: np.random.Generator) -> _Function:
    rows = len(outputs)
    sparse = isinstance(loss, losses.SparseCategoricalCrossentropy)
    targets = rng.integers(outputs.shape[-1], size=rows) if sparse else rng.random(outputs.shape)
    upstream = rng.standard_normal(rows)
    return _Function(
        [("outputs", outputs)],
        lambda: loss.value_and_gradient(targets, outputs, step)[0] * upstream,
        lambda: [(loss.value_and_gradient(targets, outputs, step)[1].T * upstream).T],
    )


def _compare(function: _Function, entries: int, tolerance: float, rng: np.random.Generator) -> list[TensorCheck]:
    here = function.terms()
    noise = ROUNDING * np.abs(here).sum() / NUDGE

    def slope(tensor: np.ndarray, index: int, nudge: float) -> float:
        value = tensor.flat[index]
        tensor.flat[index] = value + nudge
        there = function.terms()
        tensor.flat[index] = value
        return (there - here).sum() / nudge

    checks = []
    for (name, tensor), gradient in zip(function.tensors, function.gradients(), strict=True):
        chosen = rng.choice(tensor.size, min(entries, tensor.size), replace=False)
        left, right = (np.array([slope(tensor, index, nudge) for index in chosen]) for nudge in (-NUDGE, NUDGE))
        numeric = (left + right) / 2
        # Where the true gradient is zero, only rounding is left to measure against.
        scale = max(np.abs(gradient).max(), np.abs(numeric).max()) + noise / tolerance + 1e-300
        errors = np.abs(gradient.flat[chosen] - numeric) / scale
        bend = np.abs(right - left) / scale
        kink = (errors > tolerance) & (bend > np.minimum(errors, 100 * tolerance))
        error = float(errors[~kink].max(initial=0))
        checks.append(TensorCheck(name, tensor.shape, int((~kink).sum()), int(kink.sum()), error))
    return checks
