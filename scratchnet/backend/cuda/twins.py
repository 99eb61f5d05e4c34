"""The GPU's twin of each function marked `@twinned`. The plain one defines the result."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from scratchnet.backend.cuda.launch import BLOCKS, MOST_TENSORS, THREADS, by_value, launch, launch_over
from scratchnet.backend.device import Array, Shape
from scratchnet.backend.primitives import BOOL
from scratchnet.backend.random import PER_SEED, PER_STEP, bernoulli_limit
from scratchnet.backend.step import Step
from scratchnet.backend.windows import Window

Function = TypeVar("Function", bound=Callable[..., Any])
TWINS: dict[str, Callable[..., Any]] = {}
ROWS_PER_LANE, MOST_PARTIAL_SUMS = 16, 512


def twin(function: Function) -> Function:
    TWINS[function.__name__] = function
    return function


@twin
def rectify(
    step: Step, x: Array, slope: float, with_mask: bool, scale: Array | None = None, shift: Array | None = None
) -> tuple[Array, Array]:
    y, positive = step.empty(x.shape), step.empty(x.shape, BOOL) if with_mask else None
    inputs = _dense(step, x), _vector(step, scale, x), _vector(step, shift, x)
    launch_over(step, "rectify", *_matrix(x), x.shape[-1], *inputs, float(slope), y, positive)
    return y, positive


@twin
def channel_affine(step: Step, x: Array, scale: Array | None, shift: Array) -> Array:
    return rectify(step, x, 1, False, scale, shift)[0]


@twin
def channel_mix(step: Step, a: Array, a_scale: Array, b: Array, b_scale: Array, shift: Array) -> Array:
    y, terms = step.empty(a.shape), (_dense(step, a), _vector(step, a_scale, a), _dense(step, b))
    launch_over(
        step, "channel_mix", *_matrix(a), a.shape[-1], *terms, _vector(step, b_scale, a), _vector(step, shift, a), y
    )
    return y


@twin
def masked(step: Step, x: Array, mask: Array, inside: float = 1, outside: float = 0) -> Array:
    if mask.shape not in (x.shape, x.shape[-2:]):
        mask = step.xp.broadcast_to(mask, x.shape)
    y, inputs = step.empty(x.shape), (_dense(step, x), _dense(step, mask, BOOL))
    launch_over(step, "masked", *_matrix(x), *inputs, mask.shape == x.shape, float(inside), float(outside), y)
    return y


@twin
def channel_sums(step: Step, x: Array) -> Array:
    return channel_dots(step, x, None)


@twin
def channel_dots(step: Step, a: Array, b: Array | None) -> Array:
    """Many blocks each sum some rows, and then one block sums their results."""
    channels, a, b = a.shape[-1], _dense(step, a), None if b is None else _dense(step, b)
    for most_parts in (MOST_PARTIAL_SUMS, 1):
        rows, width = a.size // channels, min(channels, 32)
        lanes = min(THREADS // width, -(-rows // ROWS_PER_LANE))
        sums = step.empty((min(most_parts, -(-rows // (lanes * ROWS_PER_LANE))), channels))
        grid = -(-channels // width), len(sums)
        launch(step, "channel_sums", grid, (width, lanes), np.int64(rows), channels, a, b, sums)
        if len(sums) == 1:
            break
        a, b = sums, None
    return sums[0]


@twin
def im2col(step: Step, x: Array, window: Window) -> Array:
    if window.is_pointwise:
        return x.reshape(-1, x.shape[3])
    (samples, channels), positions = x.shape[2:], math.prod(window.out)
    patches = step.empty((positions * samples, window.tap_count * channels))
    launch_over(step, "im2col", positions, patches.size // positions, channels, window, _dense(step, x), patches)
    return patches


@twin
def col2im(step: Step, shares: Array, window: Window) -> Array:
    samples, taps, channels = shares.shape[2:]
    x = step.empty((*window.size, samples, channels))
    launch_over(step, "col2im", *_matrix(x), channels, window, taps, _dense(step, shares), x)
    return x


@twin
def window_sums(step: Step, x: Array, window: Window) -> Array:
    y = step.empty((*window.out, *x.shape[2:]))
    launch_over(step, "window_sums", *_matrix(y), window, _dense(step, x), y)
    return y


@twin
def max_pool(step: Step, x: Array, window: Window) -> tuple[Array, Array]:
    y = step.empty((*window.out, *x.shape[2:]))
    winners = step.empty(y.shape, np.dtype(np.int32)) if step.with_backward else None
    launch_over(step, "max_pool", *_matrix(y), window, _dense(step, x), y, winners)
    return y, winners


@twin
def max_pool_backward(step: Step, dy: Array, window: Window, winners: Array) -> Array:
    dx = step.empty((*window.size, *dy.shape[2:]))
    launch_over(step, "max_pool_backward", *_matrix(dx), window, _dense(step, dy), winners, dx)
    return dx


@twin
def uniform(step: Step, seed: int, shape: Shape) -> Array:
    out = step.empty(shape)
    launch_over(step, "uniform", *_matrix(out), *_random_place(step, seed, shape), out)
    return out


@twin
def bernoulli(step: Step, seed: int, shape: Shape, probability: float) -> Array:
    out = step.empty(shape, BOOL)
    launch_over(step, "bernoulli", *_matrix(out), *_random_place(step, seed, shape), bernoulli_limit(probability), out)
    return out


@twin
def sample_bilinear(step: Step, x: Array, rows: Array, columns: Array, repeat_edge: bool) -> Array:
    y, inputs = step.empty(x.shape), (_dense(step, array) for array in (x, rows, columns))
    launch_over(step, "sample_bilinear", *_matrix(x), x.shape[3], x.shape[1], *inputs, repeat_edge, y)
    return y


@twin
def softmax_cross_entropy(step: Step, logits: Array, targets: Array) -> tuple[Array, Array]:
    losses, dlogits = step.empty(logits.shape[:1]), step.empty(logits.shape)
    grid, inputs = (-(-len(logits) // THREADS), 1), (_dense(step, logits), _dense(step, targets))
    launch(step, "softmax_cross_entropy", grid, (THREADS, 1), *logits.shape, *inputs, losses, dlogits)
    return losses, dlogits


class Rule(NamedTuple):
    """A built-in optimizer's settings, as the update kernel takes them."""

    name: str  # "SGD", "RMSprop" or "Adam"
    momentum: float
    rho: float = 0.0
    epsilon: float = 0.0
    variant: bool = False  # nesterov or amsgrad


def update(step: Step, tensors: Sequence[tuple[Array, Array, Array]], rule: Rule, rate: Array, shrink: Array) -> None:
    """One launch for many (weights, gradients, slots)."""
    kind = ("SGD", "RMSprop", "Adam").index(rule.name)
    settings = kind, *map(float, (rule.momentum, rule.rho, 1 - rule.rho, rule.epsilon)), rule.variant
    for start in range(0, len(tensors), MOST_TENSORS):
        group = [(w, _dense(step, g), slots) for w, g, slots in tensors[start : start + MOST_TENSORS]]
        table = np.zeros((MOST_TENSORS, 4), np.uint64)
        table[: len(group)] = [(*(array.data.ptr for array in arrays), arrays[0].size) for arrays in group]
        grid = min(-(-max(w.size for w, _, _ in group) // THREADS), BLOCKS // 8), len(group)
        launch(step, "update", grid, (THREADS, 1), by_value(table), *settings, rate, shrink)


def _matrix(x: Array) -> tuple[int, int]:
    """(pixels, N·C)."""
    return math.prod(x.shape[:-2]), math.prod(x.shape[-2:])


def _dense(step: Step, x: Array, dtype: np.dtype | None = None) -> Array:
    """A kernel gets a bare pointer, so it cannot follow strides or convert."""
    return step.xp.ascontiguousarray(x, dtype=step.dtype if dtype is None else dtype)


def _vector(step: Step, values: Array | float | None, x: Array) -> Array | None:
    if values is None or getattr(values, "shape", None) == x.shape[-1:]:
        return values if values is None else _dense(step, values)
    vector = step.empty(x.shape[-1:])
    vector[...] = values
    return vector


def _random_place(step: Step, seed: int, shape: Shape) -> tuple[np.uint64, Array | None, np.int64]:
    known, in_memory = (step.number, None) if isinstance(step.number, int) else (0, step.number)
    key = np.uint64((seed * PER_SEED + known * PER_STEP) % 2**64)
    return key, in_memory, np.int64(step.shard.rows.start * shape[-1])
