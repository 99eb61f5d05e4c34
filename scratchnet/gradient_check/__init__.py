"""Checking hand-derived gradients against the slopes of the forward pass: as written, and as the engine runs them."""

import copy
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from scratchnet import losses
from scratchnet.backend import Array, Shape, Step, batch_first, batch_inside, get_device
from scratchnet.config import is_built_in, number, one_of, whole_number
from scratchnet.engine import Batch, Engine, Examples, jobs
from scratchnet.engine.convolution import ALGORITHMS
from scratchnet.engine.plan import Planner
from scratchnet.gradient_check.differences import Function, TensorCheck, compare
from scratchnet.gradient_check.one_layer import mistake_in
from scratchnet.layer_names import by_name
from scratchnet.layers import Chain, Layer
from scratchnet.layers.base import Cache, Grads
from scratchnet.layers.weights import checked_shape
from scratchnet.tables import text_table

LAYER_ENTRIES = 8


@dataclass(frozen=True, repr=False)
class GradientReport:
    """`ok` says whether all is well. Print it for a table of the tensors, and what is wrong."""

    tensors: list[TensorCheck]
    tolerance: float
    wrong_layer: str | None  # the name of the first
    findings: list[str]

    @property
    def ok(self) -> bool:
        return not self.findings and all(tensor.passed(self.tolerance) for tensor in self.tensors)

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        rows = [("Tensor", "Shape", "Checked", "Kinks", "Error", "Result")]
        for t in self.tensors:
            result = "ok" if t.passed(self.tolerance) else "FAILED"
            rows.append((t.name, str(t.shape), str(t.checked), str(t.kinks), f"{t.error:.1e}", result))
        return "\n".join([text_table(rows, "<<>>><"), *self.findings])


def gradcheck(
    target: Layer | losses.Loss | str,
    input_shape: Shape | None = None,
    *,
    x: ArrayLike | None = None,
    training: bool = True,
    entries: int = 24,
    tolerance: float = 1e-5,
    seed: int = 0,
    algorithm: str | None = None,
) -> GradientReport:
    """Check a copy of a layer, model or loss in float64 on the CPU, at `entries` random entries of each tensor.

    The input is `x`, or random numbers of `input_shape`, which includes the batch: (N, H, W, C). A built model
    needs neither. Each layer is checked alone, and then the whole, both as written and on the engine's fast path.
    `algorithm` checks only the fast path, with every convolution by "im2col", "Winograd" or "Fourier".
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
    layer = copy.deepcopy(target) if isinstance(target, Layer) else _LossLayer(losses.get(target), inputs.shape, rng)
    layer.connect(inputs.shape[1:])
    planner = (
        Planner(ALGORITHMS[one_of("algorithm", algorithm, list(ALGORITHMS))], trusting=True) if algorithm else None
    )
    model = Chain([layer])
    fast, plain = (Engine(model, get_device("cpu"), np.dtype(np.float64), planner=planner) for _ in range(2))
    plain.eager = True

    def first_mistake(parts: dict[str, Layer]) -> tuple[str | None, list[str]]:
        for name, part in parts.items() if isinstance(target, Layer) and not algorithm else ():
            if mistake := mistake_in(part, training, min(entries, LAYER_ENTRIES), tolerance, rng):
                return name, [f"The first wrong layer is {name} ({type(part).__name__}): {mistake}"]
        return None, []

    with np.errstate(all="ignore"), fast.running(), plain.running():
        parts = {name: part for name, part in by_name(model, inner_first=True).items() if part.output_shape}
        holders = {name: part for name, part in parts.items() if is_built_in(type(part)) and by_name(part)}
        wrong_layer, findings = first_mistake({name: parts[name] for name in parts if name not in holders})
        function, outputs = _function(layer, inputs, [fast] if algorithm else [fast, plain], training, rng)
        if not np.allclose(outputs[0], outputs[-1], 1e-7, 1e-9 * np.abs(outputs[-1]).max(), equal_nan=True):
            findings.append("The fast path's outputs are not those of the plain code.")
        ways = compare(function, entries, tolerance, rng)
        fast_passed, *_, plain_passed = [all(check.passed(tolerance) for check in way) for way in [*ways, ways[-1]]]
        if not plain_passed and not findings:
            wrong_layer, findings = first_mistake(holders)
        if plain_passed and not fast_passed:
            findings.append("The plain code's gradients are right, but the fast path's are not.")
    worst = [max(checks, key=lambda c: (not c.passed(tolerance), c.error)) for checks in zip(*ways, strict=True)]
    return GradientReport(worst, tolerance, wrong_layer, findings)


def _function(
    layer: Layer, x: np.ndarray, engines: list[Engine], training: bool, rng: np.random.Generator
) -> tuple[Function, list[np.ndarray]]:
    """The outputs, weighted at random: equal weights would hide BatchNorm's gradient. Also each engine's outputs."""
    dy, weights = rng.standard_normal((len(x), *(layer.output_shape or ()))), layer.trainable_weights

    def outputs(engine: Engine) -> np.ndarray:
        return engine.run(_Forward(training), Batch(Examples(x)))[0].copy()

    def gradients(engine: Engine) -> list[np.ndarray]:
        dx, *shares = engine.run(_Backward(tuple(weights), training), Batch(Examples(x, dy)))
        return [dx.copy(), *(share.sum(axis=0) for share in shares)]

    name = "outputs" if isinstance(layer, _LossLayer) else "input"
    tensors = [(name, x), *((weight.path, weight.value) for weight in weights)]
    function = Function(tensors, lambda: outputs(engines[0]) * dy, lambda: list(map(gradients, engines)))
    return function, list(map(outputs, engines))


@dataclass(frozen=True)
class _Forward(jobs.Predict):
    training: bool = True


@dataclass(frozen=True)
class _Backward(jobs.Predict):
    """dx, and each worker's gradients."""

    weights: tuple = ()
    training: bool = True
    with_backward = True

    def run(self, chain: Chain, examples: Examples, step: Step) -> list[Array]:
        caches = chain.forward(jobs.inside(examples.x, step), step)[1]
        dx = chain.backpropagate(jobs.inside(examples.y, step), caches, step)
        return [batch_first(dx), *(step.gradients[weight][None] for weight in self.weights)]


class _LossLayer(Layer):
    """A loss against made-up targets, as a layer with one output."""

    def __init__(self, loss: losses.Loss, shape: Shape, rng: np.random.Generator) -> None:
        super().__init__()
        sparse = isinstance(loss, losses.SparseCategoricalCrossentropy)
        self.loss, self.targets = loss, rng.integers(shape[-1], size=shape[0]) if sparse else rng.random(shape)

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        targets = self.targets[step.shard.rows.start : step.shard.rows.stop]
        values, gradients = step.shard.stand_in(self.loss).value_and_gradient(targets, batch_first(x), step)
        return values[:, None], batch_inside(gradients)

    def backward(self, dy: Array, gradients: Cache, step: Step) -> tuple[Array, Grads]:
        return dy * gradients, {}
