"""Code that cannot be traced takes part in a traced step as a call, which runs it on real arrays each time."""

from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from scratchnet.backend import Array, Shape, Step, sample_shape
from scratchnet.backend.workers import Shard
from scratchnet.config import Configurable
from scratchnet.engine.trace import Trace, Traced
from scratchnet.layers import Layer
from scratchnet.layers.base import Cache, Grads
from scratchnet.layers.weights import Weight


def copied(value: Any, replacement: Any = None, copies: Any = None, kinds: type = Layer) -> Any:
    """A copy of layers and the containers in them. `replacement` may return what to take in place of anything else."""
    copies = {} if copies is None else copies
    if type(value) in (list, tuple) or (isinstance(value, tuple) and hasattr(value, "_make")):
        return getattr(value, "_make", type(value))([copied(each, replacement, copies, kinds) for each in value])
    if type(value) is dict:
        return {key: copied(each, replacement, copies) for key, each in value.copy().items()}
    if id(value) in copies:
        return copies[id(value)][1]
    if isinstance(value, Configurable) and not isinstance(value, kinds):
        return value  # such as a nested model's optimizer
    twin = replacement(value) if replacement else None if isinstance(value, Layer) else value
    if twin is None and value is not None:
        twin = copies.setdefault(id(value), (value, object.__new__(type(value))))[1]
        vars(twin).update(copied(vars(value), replacement, copies))
    elif twin is not value:
        copies[id(value)] = value, twin
    return twin


def untraced(original: Any, trace: Trace, shard: Shard) -> Any:
    return (_UntracedLayer if isinstance(original, Layer) else _Untraced)(original, trace, shard)


class _Untraced:
    """Stands for a loss, a metric, an optimizer or a regularizer."""

    def __init__(self, original: Any, trace: Trace, shard: Shard) -> None:
        self.original, self.trace, self.shard = original, trace, shard

    def call(self, function: Callable[..., Any], inputs: Sequence[Any], shapes: Sequence[Shape], dtype: Any) -> list:
        """Trace `function(*inputs)`, which returns arrays of these shapes."""
        count, name = len(inputs), type(self.original).__name__

        def run(*arrays: Array) -> None:
            for out, result in zip(arrays[count:], function(*arrays[:count]), strict=True):
                if np.shape(result) != out.shape:
                    raise ValueError(f"{name} returned shape {np.shape(result)} where {out.shape} was expected.")
                out[...] = result

        self.trace.call(run, inputs, outputs := [self.trace.empty(shape, dtype) for shape in shapes], fence=True)
        return outputs

    def new_steps(self, step: Step) -> Callable[[], Step]:
        number = step.number.memory.array if isinstance(step.number, Traced) else step.number
        mode = {"training": step.training, "with_backward": step.with_backward, "number": number}
        return partial(Step, self.shard, step.dtype, **mode)

    def value_and_gradient(self, targets: Array, outputs: Array, step: Step) -> list[Array]:
        inputs = [targets, outputs, self.new_steps(step)()]
        return self.call(self.original.value_and_gradient, inputs, [outputs.shape[:1], outputs.shape], step.dtype)

    def measure(self, targets: Array, outputs: Array, step: Step) -> Array:
        inputs, original = [targets, outputs, self.new_steps(step)()], self.original
        return self.call(lambda *given: [original.measure(*given)], inputs, [outputs.shape[:1]], step.dtype)[0]

    def penalty(self, w: Array) -> Array:
        return self.call(lambda w, original=self.original: [original.penalty(w)], [w], [()], w.dtype)[0]

    def gradient(self, w: Array) -> Array:
        return self.call(lambda w, original=self.original: [original.gradient(w)], [w], [w.shape], w.dtype)[0]

    def rates(self, learning_rate: Array, t: Array, step: Step) -> list[Array]:
        return [learning_rate, t.copy()]  # the clock counts on meanwhile

    def apply(self, w: Array, g: Array, slots: Sequence[Array], rates: list[Array], step: Step) -> None:
        optimizer, real = self.original, self.new_steps(step)()

        def run(g: Array, learning_rate: Array, t: Array, w: Array, *slots: Array) -> None:
            optimizer.apply(w, g, list(slots), optimizer.rates(learning_rate, t, real), real)

        self.trace.call(run, [g, *rates], [w, *slots], fence=True)


class _UntracedLayer(_Untraced, Layer):
    """Workers other than the first run a copy, so that a layer which keeps its cache on `self` is still right."""

    def __init__(self, original: Layer, trace: Trace, shard: Shard) -> None:
        Layer.__init__(self, name=original.name)
        super().__init__(original, trace, shard)
        self.input_shape, self.output_shape = original.input_shape, original.output_shape
        self.takes_list = original.takes_list
        self.own_weights = {str(id(weight)): weight for weight in original.all_weights}

    def inner_layers(self) -> list[Layer]:
        return []

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        original, rank, new_step, now = self.original, self.shard.rank, self.new_steps(step), SimpleNamespace()

        def run(*x: Array) -> list[Array]:
            now.layer, now.step = copied(original) if rank else original, new_step()
            y, cache = now.layer.forward(x if original.takes_list else x[0], now.step)
            now.cache = cache if now.step.with_backward else None
            return [y]

        x = x if self.takes_list else (x,)
        given: Any = tuple(map(sample_shape, x)) if self.takes_list else sample_shape(x[0])
        shape = original.output_shape if given == original.input_shape else None
        *image, channels = shape or original.compute_output_shape(given)
        (y,) = self.call(run, x, [(*image, x[0].shape[-2], channels)], step.dtype)
        step.updates.append(lambda: self.trace.call(lambda: [each() for each in now.step.updates], [], [], fence=True))
        return y, (now, x)

    def backward(self, dy: Array, cache: Cache, step: Step) -> tuple[Array, Grads]:
        now, x = cache
        weights: list[Weight] = self.trainable_weights
        shapes, takes_list = [each.shape for each in (*x, *weights)], self.takes_list

        def run(dy: Array, *x: Array) -> list[Array]:  # x, as the cache may be a view of it
            now.step.gradients = {}
            dx = now.layer.backpropagate(dy, now.cache, now.step)
            gradients = [now.step.gradients.get(weight, now.step.full(weight.shape, 0)) for weight in weights]
            return [*(dx if takes_list else [now.step.full(x[0].shape, np.nan) if dx is None else dx]), *gradients]

        results = self.call(run, [dy, *x], shapes, step.dtype)
        for weight, gradient in zip(weights, results[len(x) :], strict=True):
            step.add_gradient(weight, gradient)
        return results[: len(x)] if takes_list else results[0], {}

    def backpropagate(self, dy: Array, cache: Cache, step: Step) -> Array:
        return self.backward(dy, cache, step)[0]
