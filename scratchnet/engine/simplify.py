"""Rewrites of a trace that give the same results, to rounding, with fewer passes over memory."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from scratchnet.backend.device import COPY, WHERE
from scratchnet.engine.trace import MAP, Memory, Op, Trace, Traced


def simplify(trace: Trace) -> None:
    for rewrite in (_drop_unused, _shorten_formulas, _drop_unused, _drop_zeroing, _drop_copies):
        rewrite(trace)


def _drop_unused(trace: Trace) -> None:
    """Such as the first layer's dx, a frozen layer's gradients and, in inference, whatever only backward needs."""
    needed: set[Memory] = set()
    kept = []
    for op in reversed(trace.ops):
        if op.fence or any(out.memory in needed or out.memory.array is not None for out in op.outputs):
            needed -= {out.memory for out in op.outputs if out.memory.overwritten}
            needed |= {each.memory for each in op.reads}
            kept.append(op)
    trace.ops = kept[::-1]


class _Line(NamedTuple):
    """x · scale + shift, as the result of `length` operations. None leaves a term out."""

    x: Traced
    scale: Any = None
    shift: Any = None
    length: int = 0

    def then(self, function: np.ufunc, term: Any) -> "_Line":
        if not isinstance(term, Traced) and term == (function in (np.multiply, np.divide)):
            return self._replace(length=self.length + 1)
        if function is np.divide:
            return self._replace(length=self.length + 1).then(np.multiply, 1 / term)
        if function is np.multiply:
            scale, shift = term if self.scale is None else self.scale * term, self.shift
            return _Line(self.x, scale, None if shift is None else shift * term, self.length + 1)
        first = term if function is np.add else -term
        return _Line(self.x, self.scale, first if self.shift is None else function(self.shift, term), self.length + 1)


def _shorten_formulas(trace: Trace) -> None:
    """Any run of scalings and shifts by channel becomes one of each. A leaky ReLU needs no `where`."""
    ops, trace.ops = trace.ops, []
    reads = Counter(each.memory for op in ops for each in op.reads)
    writes = Counter(out.memory for op in ops for out in op.outputs)
    made: dict[Any, Op] = {}  # these two by the result's key
    lines: dict[Any, _Line] = {}
    for op in ops:
        is_new = op.kind is MAP and writes[op.outputs[0].memory] == 1 and op.outputs[0].memory.array is None
        if is_new and (found := _array_and_term(op)):
            x, term = found
            line = (lines.get(x.key) if reads[x.memory] == 1 else None) or _Line(x)
            x, scale, shift, length = lines[op.outputs[0].key] = line.then(op.function, term)
            if length > (scale is not None) + (shift is not None):
                x = x * scale if scale is not None and shift is not None else x
                last = (np.add, [x, shift]) if shift is not None else (np.multiply, [x, scale])
                op.function, op.inputs = (COPY, [x]) if scale is None and shift is None else last
        elif op.function is WHERE:
            _without_where(op, made)
        made |= {op.outputs[0].key: op} if is_new else {}
        if op.fence or any(writes[out.memory] > 1 or out.memory.array is not None for out in op.outputs):
            made, lines = {}, {}  # their inputs may have changed
        trace.ops.append(op)


def _array_and_term(op: Op) -> tuple[Traced, Any] | None:
    """If the operation is of an array of floats with a number, or with one for each channel."""
    out = op.outputs[0]
    if op.function not in (np.add, np.subtract, np.multiply, np.divide) or out.dtype.kind != "f":
        return None
    for x, term in (op.inputs, op.inputs[::-1])[: 2 if op.function in (np.add, np.multiply) else 1]:
        is_small = term.ndim <= 1 < x.ndim or not isinstance(term, Traced)
        if isinstance(x, Traced) and x.shape == out.shape and is_small and x.dtype == term.dtype == out.dtype:
            return x, term
    return None


def _without_where(op: Op, made: dict[Any, Op]) -> None:
    condition, x, other = op.inputs

    def number_in(result: Any, function: np.ufunc) -> Any:
        """Of result = function(x, number)."""
        maker = made.get(getattr(result, "key", None))
        if maker and maker.function is function and [each.key for each in maker.reads] == [getattr(x, "key", None)]:
            return maker.inputs[maker.inputs[0] is maker.reads[0]] if function is np.multiply else maker.inputs[1]
        return None

    if (slope := number_in(other, np.multiply)) is None or not 0 < slope < 1:
        return
    if isinstance(limit := number_in(condition, np.greater), np.generic) and limit == 0:
        op.function, op.inputs = np.maximum, [x, other]
    elif isinstance(condition, Traced):
        op.function, op.inputs = np.multiply, [x, condition * (1 - slope) + slope]


def _drop_zeroing(trace: Trace) -> None:
    """Adding to zeros is copying, and zeros that are all replaced need not be written."""
    zeroed: dict[Memory, tuple[Op, list[Traced]]] = {}  # with the parts that have been written since
    needless = set()
    for op in trace.ops:
        out, is_part = op.outputs[0] if op.kind is MAP else None, False
        if out is not None and out.memory in zeroed and not any(map(out.overlaps, zeroed[out.memory][1])):
            if op.function is np.add and getattr(op.inputs[0], "key", None) == out.key:
                op.function, op.inputs = COPY, op.inputs[1:]
            zeroing, parts = zeroed[out.memory]
            if is_part := op.function is COPY and all(each.memory is not out.memory for each in op.reads):
                parts.append(out)
                needless |= {zeroing} if sum(part.size for part in parts) == out.memory.size else set()
        for each in op.reads if is_part else op.reads + op.outputs:
            zeroed.pop(each.memory, None)
        if out is not None and op.function is COPY and out.is_whole and not op.reads and op.inputs[0] == 0:
            zeroed[out.memory] = op, []
    trace.ops = [op for op in trace.ops if op not in needless]


def _drop_copies(trace: Trace) -> None:
    """A copy can be the original itself, if neither changes afterwards."""
    last_write = {out.memory: place for place, op in enumerate(trace.ops) for out in op.outputs}
    writes = Counter(out.memory for op in trace.ops for out in op.outputs)
    originals: dict[Memory, Memory] = {}
    kept = []
    for place, op in enumerate(trace.ops):
        for each in op.reads:
            each.memory = originals.get(each.memory, each.memory)
        if op.function is COPY and op.reads:
            (x,), (out,) = op.reads, op.outputs
            is_same = x.is_whole and out.is_whole and (x.size, x.dtype) == (out.size, out.dtype)
            is_final = last_write.get(x.memory, -1) < place and writes[out.memory] == 1
            if is_same and is_final and out.memory.array is x.memory.array is None:
                originals[out.memory] = x.memory
                continue
        kept.append(op)
    trace.ops = kept
