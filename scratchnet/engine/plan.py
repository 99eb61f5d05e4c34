"""Substitutes: other algorithms for the same result. Each is used only if the layers' own code agrees with it."""

import copy
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from scratchnet.backend import Array, Step, get_device, solo_step
from scratchnet.backend.workers import Shard
from scratchnet.engine.branches import flattened, is_plain_graph, with_runs_as_chains
from scratchnet.engine.convolution import Choice, ThenPooled, no_transform, substitute_for
from scratchnet.engine.folding import folded, is_worth_folding
from scratchnet.engine.fuse import compiled
from scratchnet.engine.stand_ins import TracedShard
from scratchnet.engine.untraced import copied
from scratchnet.layers import (
    Activation,
    Chain,
    Conv2D,
    Graph,
    Identity,
    Layer,
    LeakyReLU,
    MaxPooling2D,
    ReLU,
    UnitNormalization,
)
from scratchnet.utils import seeded

_agreed: set[tuple[Any, ...]] = set()  # settings, with the plain results that a substitute has matched


def function_of(layer: Layer) -> Layer:
    return function_of(layer.activation) if type(layer) is Activation else layer


class Planner:
    """Changes the stand-in for a model. Unless `trusting`, it first tries each substitute against the plain code."""

    def __init__(self, choose: Choice, trusting: bool = False) -> None:
        self.choose, self.trusting = choose, trusting
        self._verdicts: dict[tuple[Any, ...], bool] = {}

    def plan(self, model: Layer, inference: Step | None = None) -> None:
        """`inference` is the step, if it neither trains nor goes backward."""
        layers = list(model.walk())
        # A transform's rounding is tiny beside an image's largest value, but not beside a blank pixel's.
        magnifiers = [n for n, each in enumerate(layers) if isinstance(each, UnitNormalization)]
        exact = layers[: max((n for n in magnifiers if len(layers[n].input_shape or ()) > 1), default=0)]
        for conv in (layer for layer in layers if substitute_for(layer) and self._agree([layer], _matches_plain)):
            _substitute(conv, None, no_transform if conv in exact else self.choose)
        self._reorder(model, set(), inference)

    def _reorder(self, layer: Any, done: set[Layer], inference: Step | None) -> None:
        """In every straight run, however deep in branches it lies."""
        done.add(layer)
        if is_plain_graph(layer):
            parts = list(flattened(layer))
            if layer.wiring is not None and len(parts) == 1 and type(parts[0]) is Graph:  # one fork
                layer.wire(*with_runs_as_chains(parts[0]))
            else:
                parts = self._folded(parts, inference) if inference else parts
                layer.layers, layer.wiring, layer.ends = self._pooled_first(parts), None, ()
        for inner in layer.inner_layers():
            if inner not in done:
                self._reorder(inner, done, inference)

    def _folded(self, layers: list[Any], step: Step) -> list[Layer]:
        done = layers[:1]
        for layer in layers[1:]:
            fast = _substitute_in(conv := done[-1])
            is_ours = fast and not getattr(fast, "pool", None)  # a shared run comes here again, with pooling put in
            if is_ours and is_worth_folding(conv, layer, len(step.shard.rows)) and self._agree([conv, layer], _folds):
                done[-1] = _substitute(folded(conv, layer, step), None, getattr(fast, "choose", no_transform))
            else:
                done.append(layer)
        return done

    def _pooled_first(self, layers: list[Layer]) -> list[Layer]:
        """A bias and a ReLU keep values in order. So they can follow max pooling, and meet a quarter of the values."""
        done: list[Layer] = []
        for layer in layers:
            place = len(done)
            while type(layer) is MaxPooling2D and place and _keeps_order(done[place - 1]):
                place -= 1
            conv: Any = done[place - 1] if place else None
            fast: Any = _substitute_in(conv) if conv else None
            is_ours = type(conv) is Conv2D and bool(fast) and not fast.pool
            start = place - (is_ours and _keeps_order(conv.activation))
            run = [*done[start:], layer]
            if type(layer) is MaxPooling2D and start < len(done) and self._agree(run, _matches_plain):
                done[start:] = _reordered(run, fast.choose if is_ours else None)
            else:
                done.append(layer)
        return done

    def _agree(self, layers: list[Layer], trial: Callable[[list[Layer], tuple[Any, ...]], bool]) -> bool:
        """Whether the substitute for these layers is right on a tiny input."""
        names = ("kernel_size", "strides", "padding", "dilation_rate", "use_bias", "pool_size", "negative_slope")
        parts = [part for layer in layers for part in (layer.walk() if layers[1:] else [layer])]
        settings = tuple((type(part), *(vars(part).get(name) for name in names)) for part in parts)
        if not self.trusting and settings not in self._verdicts:
            self._verdicts[settings] = trial(layers, settings)
            if not self._verdicts[settings]:
                kinds = " and ".join(type(layer).__name__ for layer in layers)
                warnings.warn(
                    f"The code of {kinds} has been changed, so it runs with no faster substitute.", stacklevel=1
                )
        return self.trusting or self._verdicts[settings]


def _substitute(conv: Any, pool: Any, choose: Choice) -> Conv2D:
    if pool and not pool.window(conv.window.out).down.is_separable:
        fast: Any = ThenPooled(substitute_for(conv)(conv, None, choose), pool)
    else:
        fast = substitute_for(conv)(conv, pool, choose)
    conv.convolve, conv.convolve_backward = fast.forward, fast.backward
    return conv


def _substitute_in(layer: Any) -> Any:
    return layer.convolve.__self__ if "convolve" in vars(layer) else None


def _reordered(layers: list[Layer], choose: Any) -> list[Layer]:
    *front, pool = layers
    return [_substitute(copy.copy(front[0]), pool, choose), *front[1:]] if type(front[0]) is Conv2D else [pool, *front]


def _matches_plain(layers: list[Layer], settings: tuple[Any, ...]) -> bool:
    tiny, x = _miniature(layers)
    dy = np.random.default_rng(2).standard_normal((*(tiny.output_shape or ())[:2], 3, (tiny.output_shape or ())[2]))

    def results(chain: Layer, x: Array, dy: Array, step: Step) -> list[Array]:
        y, caches = chain.forward(x, step)
        return [y, chain.backpropagate(dy, caches, step), *(step.gradients[each] for each in tiny.trainable_weights)]

    plain = results(tiny, x, dy, solo_step(3, np.float64, training=True))
    if (key := (settings, *(each.tobytes() for each in plain))) not in _agreed:
        shard = TracedShard(Shard(get_device("cpu"), range(3), 3))
        shard.device.cache_bytes = 1  # so that there are several bands
        planned = shard.stand_in(tiny).layers
        planned = _reordered(planned, no_transform) if layers[1:] else [_substitute(planned[0], None, no_transform)]
        traced = results(Chain(planned), shard.stand_in(x), shard.stand_in(dy), Step(shard, np.float64, training=True))
        fast = [shard.trace.deliver(each, np.empty(each.shape)).memory.array for each in traced]
        for call in compiled(shard.trace):
            call()
        if all(np.allclose(a, b, rtol=1e-8, atol=1e-10) for a, b in zip(fast, plain, strict=True)):
            _agreed.add(key)
    return key in _agreed


def _folds(layers: list[Layer], _: object) -> bool:
    (tiny, x), step = _miniature(layers), solo_step(3, np.float64)
    conv, norm = tiny.layers
    vars(norm)["moving_variance"] **= 2
    return np.allclose(folded(conv, norm, step).forward(x, step)[0], tiny.forward(x, step)[0], rtol=1e-8, atol=1e-10)


def _miniature(layers: list[Layer]) -> tuple[Chain, Array]:
    """Layers of the same settings, built afresh for small images of two channels, and three such images."""
    tiny, side = Chain(copied(layers)), 3
    for layer in list(tiny.walk())[::-1]:
        vars(layer).update(own_weights={}, input_shape=None, output_shape=None, _trainable=True)
        for name in ("convolve", "convolve_backward"):
            vars(layer).pop(name, None)
        if isinstance(layer, MaxPooling2D):
            side = max(layer.strides) + max(layer.pool_size) + 1
        if isinstance(layer, Conv2D):
            layer.filters, layer.activation = 3, layer.activation if layers[1:] else Identity()
            side = side * max(layer.strides) + max(layer.kernel_size) * max(layer.dilation_rate)
    with seeded(0):
        tiny.connect((side, side + 1, 2))
    for weight in tiny.all_weights:
        setattr(weight.layer, weight.name, np.random.default_rng(1).standard_normal(weight.shape))
    x = np.random.default_rng(0).standard_normal((side, side + 1, 3, 2))
    return tiny, x * [[0.01], [1], [100]]  # an edit may show at one scale only


def _keeps_order(layer: Layer) -> bool:
    return type(function_of(layer)) in (Identity, ReLU, LeakyReLU)
