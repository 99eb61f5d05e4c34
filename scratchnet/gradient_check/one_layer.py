"""One layer's own code on its own: its gradients, and the mistakes that people make in their first layers."""

import copy
import math
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from scratchnet.backend import Array, Step, batch_first, batch_inside, solo_step
from scratchnet.gradient_check.differences import Function, compare
from scratchnet.layers import Layer
from scratchnet.layers.base import Cache, Grads

LAYOUT = "Inside a model, images are (H, W, N, C) and not (N, H, W, C): the batch is the second to last axis."


def mistake_in(original: Layer, training: bool, entries: int, tolerance: float, rng: np.random.Generator) -> str | None:
    """What is wrong with a built float64 layer, if anything. One that breaks the layer contract raises."""
    layer = _OnOneInput(copy.deepcopy(original)) if original.takes_list else copy.deepcopy(original)
    shape = layer.input_shape or ()
    rows = next(count for count in (3, 4, 5, 6, 7) if count not in shape[:-1])  # so that a wrong axis shows
    for weight in layer.all_weights:  # a weight of all 0 or all 1 would hide whether backward uses it
        weight.value[...] += (np.ptp(weight.value) == 0) * rng.uniform(0.2, 0.7, weight.shape)

    def new_step() -> Step:
        return solo_step(rows, np.float64, training=training)

    # Values of about 1 show a curve's bends, whatever the layer gets in its model. Some layers take only fractions.
    for x in (batch_inside(draw(size=(rows, *shape))).copy() for draw in (rng.normal, rng.uniform)):
        if np.isfinite(y := layer.forward(x.copy(), new_step())[0]).all():
            break
    else:
        return None
    if y.ndim < 2 or y.shape[-2] != rows:
        raise ValueError(f"{layer.name}: forward turned {rows} samples, {x.shape}, into shape {y.shape}. {LAYOUT}")
    dy, weights = rng.standard_normal(y.shape), layer.trainable_weights

    def gradients(meanwhile: Array = None) -> list[np.ndarray]:
        step = new_step()
        cache = layer.forward(x.copy(), step)[1]
        if meanwhile is not None:
            layer.forward(meanwhile, new_step())
        dx = _backpropagate(layer, dy.copy(), cache, step)
        if getattr(dx, "shape", None) != x.shape:
            raise ValueError(f"{layer.name}: backward must return a dx shaped like x, {x.shape}; got {np.shape(dx)}.")
        if missing := [weight.path for weight in weights if weight not in step.gradients]:
            raise ValueError(f"{layer.name}: {missing[0]} got no gradient. Go through inner layers with backpropagate.")
        return [np.array(each) for each in (dx, *(step.gradients[weight] for weight in weights))]

    expected, before = gradients(), dict(vars(layer))
    if not all(np.array_equal(a, b, equal_nan=True) for a, b in zip(expected, gradients(x / 2), strict=True)):
        kept = [f"self.{name}" for name, value in vars(layer).items() if before.get(name) is not value] or ["self"]
        return f"backward reads what forward left in {kept[0]}, which the next call replaces. Return it as the cache."
    if _mixes_samples(layer, x, new_step()):
        return f"one sample's output depends on another's input. {LAYOUT} For batch statistics, use step.batch_mean."
    tensors = [("dx", x), *((f"the gradient of {weight.name}", weight.value) for weight in weights)]
    function = Function(tensors, lambda: layer.forward(x.copy(), new_step())[0] * dy, lambda: [gradients()])
    wrong = [check for check in compare(function, entries, tolerance, rng)[0] if not check.passed(tolerance)]
    return f"{wrong[0].name} is off by {wrong[0].error:.2g} of its largest value." if wrong else None


class _OnOneInput(Layer):
    """A layer of several inputs, which it gets as pieces of one vector."""

    def __init__(self, merge: Any) -> None:
        self.merge, self.stops = merge, [0, *accumulate(map(math.prod, merge.input_shape))]
        super().__init__(name=merge.name, input_shape=self.stops[-1:])  # type: ignore[arg-type]

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        pieces = zip(pairwise(self.stops), self.merge.input_shape, strict=True)
        return self.merge.forward(tuple(batch_inside(x[:, a:b].reshape(-1, *shape)) for (a, b), shape in pieces), step)

    def backward(self, dy: Array, cache: Cache, step: Step) -> tuple[Array, Grads]:
        shares = self.merge.backpropagate(dy, cache, step)
        return np.hstack([batch_first(dx).reshape(dy.shape[-2], -1) for dx in shares]), {}


def _backpropagate(layer: Layer, dy: Array, cache: Any, step: Step) -> Array:
    try:
        return layer.backpropagate(dy, cache, step)
    except (TypeError, AttributeError) as error:
        if cache is not None:
            raise
        raise ValueError(f"{layer.name}: backward failed with None for its cache. Have forward return one.") from error


def _mixes_samples(layer: Layer, x: np.ndarray, step: Any) -> bool:
    """Other than through `batch_mean`, which the workers of a batch share."""
    step.batch_mean = lambda sums, x: np.ones_like(sums)
    changed = x.copy()
    changed[..., 0, :] /= 2
    before, after = (layer.forward(each.copy(), step)[0][..., 1:, :] for each in (x, changed))
    return not np.allclose(before, after, equal_nan=True)
