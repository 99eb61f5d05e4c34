"""NumPy's functions on traced arrays. One that is not listed here raises."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from scratchnet.backend import Array, Shape, module_of
from scratchnet.backend.device import WHERE
from scratchnet.engine.trace import FUNCTIONS, Trace, Traced, TraceError

VIEWS = (np.broadcast_to, np.expand_dims, np.flip, np.moveaxis, np.ravel, np.reshape, np.squeeze, np.swapaxes)
WITH_OUT = (np.all, np.any, np.argmax, np.argmin, np.max, np.min, np.prod, np.sum, np.take)
WITHOUT_OUT = (np.argsort, np.cumsum, np.repeat, np.roll, np.sort, np.take_along_axis, np.tile)
THROUGH_BLAS = (np.dot, np.einsum, np.outer, np.tensordot)


class Namespace:
    """`step.xp` while tracing: NumPy, except that it makes traced arrays."""

    def __init__(self, trace: Trace) -> None:
        self._trace, self.empty, self.full = trace, trace.empty, partial(_full, trace)

    def __getattr__(self, name: str) -> Any:
        if name in ("zeros", "ones"):
            return lambda shape, dtype=float: self.full(shape, name == "ones", dtype)
        if name in ("arange", "eye", "linspace"):
            return lambda *arguments, **options: self.array(getattr(np, name)(*arguments, **options))
        return getattr(np, name)

    def array(self, values: Any, dtype: Any = None) -> Traced:
        values = self._trace.operand(values, dtype)
        return self.full(values.shape, values, dtype or values.dtype)

    def asarray(self, values: Any, dtype: Any = None) -> Traced:
        fits = isinstance(values, Traced) and values.dtype == (dtype or values.dtype)
        return values if fits else self.array(values, dtype)

    def ascontiguousarray(self, values: Any, dtype: Any = None) -> Traced:
        return self.asarray(values, dtype) if getattr(values, "is_dense", False) else self.array(values, dtype)


def _full(trace: Trace, shape: Any, fill_value: Any, dtype: Any = None) -> Traced:
    out = trace.empty(shape, dtype or np.result_type(getattr(fill_value, "dtype", fill_value)))
    out[...] = fill_value
    return out


def _by_library(function: Any, trace: Trace, *arguments: Any, **options: Any) -> Traced:
    """Leave it to NumPy or CuPy. A run on zeros gives the result's shape."""
    given = [trace.operand(each) if isinstance(each, np.ndarray) else each for each in arguments]
    blank = function(*(np.zeros(a.shape, a.dtype) if isinstance(a, Traced) else a for a in given), **options)
    out = trace.empty(np.shape(blank), blank.dtype)
    trace.call(partial(_run_library, function.__name__, function in WITH_OUT, options), given, [out])
    return out


def _run_library(name: str, takes_out: bool, options: dict[str, Any], *arrays: Array) -> None:
    *inputs, out = arrays
    if takes_out:
        getattr(inputs[0], name)(*inputs[1:], out=out, **options)
    else:
        out[...] = getattr(module_of(out), name)(*inputs, **options)


def _sum(trace: Trace, x: Traced, axis: Any = None, *, keepdims: bool = False) -> Traced:
    axes = sorted(normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim))
    if axes == [x.ndim - 1] and x.ndim > 2 and x.size and x.dtype.kind == "f" and trace.device.xp is np:
        total = x @ np.ones((x.shape[-1], 1), x.dtype)  # NumPy's sum is slow on many short rows
        return total if keepdims else total[..., 0]
    if x.dtype.kind != "f" or not 0 < len(axes) < x.ndim or axes[-1] >= len(axes) or not x.size:
        return _by_library(np.sum, trace, x, axis=axis, keepdims=keepdims)
    kept = x.shape[len(axes) :]  # sums over the leading axes can be fused
    return trace.channel_sums(x if len(kept) == 1 else x.reshape(-1, math.prod(kept))).reshape(
        (1,) * len(axes) * keepdims + kept
    )


def _mean(trace: Trace, x: Traced, axis: Any = None, *, keepdims: bool = False) -> Traced:
    total = _sum(trace, x, axis, keepdims=keepdims)
    return total / (x.size // total.size)


def _variance(trace: Trace, x: Traced, axis: Any = None, *, keepdims: bool = False) -> Traced:
    centred = x - _mean(trace, x, axis, keepdims=True)
    return _mean(trace, centred * centred, axis, keepdims=keepdims)


def _matmul(trace: Trace, a: Any, b: Any) -> Traced:
    a, b = trace.operand(a), trace.operand(b)
    is_float = a.dtype == b.dtype and a.dtype.kind == "f"
    if is_float and (a.ndim, b.ndim) == (2, 3) and a.shape[1] == b.shape[1]:
        stack = b if b.is_dense else b.copy()
        trace.products([(a, stack, out := trace.empty((len(b), len(a), b.shape[2]), a.dtype))])
        return out
    if a.ndim < 2 or b.ndim != 2 or a.shape[-1] != len(b) or not is_float:
        return _by_library(np.matmul, trace, a, b)
    rows = a if a.ndim == 2 else a.reshape(-1, len(b))
    trace.products([(rows, b, out := trace.empty((len(rows), b.shape[1]), a.dtype))])
    return out if a.ndim == 2 else out.reshape(*a.shape[:-1], -1)


def _where(trace: Trace, condition: Any, a: Any, b: Any) -> Traced:
    dtype = np.result_type(*(getattr(each, "dtype", each) for each in (a, b)))
    typed = [
        each.astype(kind, copy=False) if isinstance(each, Traced) else each
        for each, kind in zip((condition, a, b), (np.dtype(bool), dtype, dtype), strict=True)
    ]
    return trace.map(WHERE, typed, trace.empty(np.broadcast_shapes(*map(np.shape, typed)), dtype))


def _concatenate(trace: Trace, arrays: Sequence[Any], axis: int = 0) -> Traced:
    parts = [trace.operand(each) for each in arrays]
    (axis,) = normalize_axis_tuple(axis, parts[0].ndim)
    if len({part.shape[:axis] + part.shape[axis + 1 :] for part in parts}) > 1:
        raise TraceError(f"arrays of shapes {[part.shape for part in parts]} cannot be joined")
    shape = (*parts[0].shape[:axis], sum(part.shape[axis] for part in parts), *parts[0].shape[axis + 1 :])
    out, start = trace.empty(shape, np.result_type(*(part.dtype for part in parts))), 0
    for part in parts:
        out[(slice(None),) * axis + (slice(start, start := start + part.shape[axis]),)] = part
    return out


def _stack(trace: Trace, arrays: Sequence[Any], axis: int = 0) -> Traced:
    parts = [trace.operand(each) for each in arrays]
    ((axis,), (shape,)) = normalize_axis_tuple(axis, parts[0].ndim + 1), {part.shape for part in parts}
    out = trace.empty((*shape[:axis], len(parts), *shape[axis:]), np.result_type(*(part.dtype for part in parts)))
    for place, part in enumerate(parts):
        out[(slice(None),) * axis + (place,)] = part
    return out


def _pad(trace: Trace, x: Traced, pad_width: Any, mode: str = "constant", *, constant_values: float = 0) -> Traced:
    widths = np.broadcast_to(pad_width, (x.ndim, 2)).tolist()
    if mode != "constant":
        return _by_library(np.pad, trace, x, widths, mode)
    shape = tuple(size + sum(width) for size, width in zip(x.shape, widths, strict=True))
    if shape == x.shape:
        return x.copy()
    out, borders = trace.empty(shape, x.dtype), list[Any]([...])
    if x.size * x.dtype.itemsize > trace.device.cache_bytes:  # or else one call costs less than several
        edges = [(slice(before), slice(before + n, None)) for n, (before, _) in zip(x.shape, widths, strict=True)]
        borders = [(*[slice(None)] * axis, edge) for axis, pair in enumerate(edges) for edge in pair]
    for border in borders:
        out[border] = float(constant_values)
    out[tuple(slice(before, before + size) for size, (before, _) in zip(x.shape, widths, strict=True))] = x
    return out


def _take(trace: Trace, x: Any, indices: Any, axis: int | None = None) -> Traced:
    if (indices := trace.operand(indices)).dtype.kind not in "iu":
        raise TraceError("picking by a mask gives a shape that depends on the values; use where")
    return _by_library(np.take, trace, x, indices, axis=axis)


def _add_at(trace: Trace, x: Traced, indices: Traced, values: Traced) -> None:
    indices, values = trace.operand(indices), trace.operand(values)
    if x.ndim == 2 and x.is_dense and indices.dtype == np.int64 and values.shape == (*indices.shape, x.shape[1]):
        indices = indices[..., None] * x.shape[1] + np.arange(x.shape[1])  # NumPy is fast only on single values
        x, indices, values = x.reshape(-1), indices.reshape(-1), values.reshape(-1)
    trace.call(_run_add_at, [indices, values], [x])


def _run_add_at(indices: Array, values: Array, x: Array) -> None:
    module_of(x).add.at(x, indices, values)


def _clip(trace: Trace, x: Traced, low: Any, high: Any) -> Traced:
    x = x if low is None else np.maximum(x, low)
    return x if high is None else np.minimum(x, high)


def _power(trace: Trace, x: Any, exponent: Any) -> Traced:
    is_square = type(exponent) is int and exponent == 2
    return trace.map(np.multiply, (x, x)) if is_square else trace.map(np.power, (x, exponent))


def _view(function: Callable[..., np.ndarray], trace: Trace, x: Traced, *arguments: Any, **options: Any) -> Traced:
    return x.viewed(lambda ghost: function(ghost, *arguments, **options))


def _like(value: float, trace: Trace, x: Traced, dtype: Any = None, shape: Shape | None = None) -> Traced:
    return _full(trace, shape or x.shape, value, dtype or x.dtype)


FUNCTIONS |= {function: partial(_view, function) for function in (*VIEWS, np.transpose)}
FUNCTIONS |= {function: partial(_by_library, function) for function in (*WITH_OUT, *WITHOUT_OUT, *THROUGH_BLAS)}
FUNCTIONS |= {np.sum: _sum, np.mean: _mean, np.var: _variance, np.take: _take, np.clip: _clip, np.where: _where}
FUNCTIONS |= {np.concatenate: _concatenate, np.stack: _stack, np.pad: _pad, (np.add, "at"): _add_at}
FUNCTIONS |= {np.zeros_like: partial(_like, 0), np.empty_like: partial(_like, 0), np.ones_like: partial(_like, 1)}
FUNCTIONS |= {
    (np.matmul, "__call__"): _matmul,
    (np.power, "__call__"): _power,
    (np.square, "__call__"): lambda trace, x: x * x,
    (np.invert, "__call__"): lambda trace, x: trace.map(np.logical_not if x.dtype == bool else np.invert, [x]),
    np.full_like: lambda trace, x, fill_value, **options: _like(fill_value, trace, x, **options),
    np.std: lambda *arguments, **options: np.sqrt(_variance(*arguments, **options)),
    np.shape: lambda trace, x: x.shape,
    np.ndim: lambda trace, x: x.ndim,
}
