"""Cutting a trace into stretches of elementwise work, and giving its arrays their places in memory."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

from scratchnet.backend import Array, Device
from scratchnet.backend.device import COPY, SUM, Call, Instruction, Stretch, Temporary, Work
from scratchnet.engine.simplify import simplify
from scratchnet.engine.trace import MAP, PRODUCT, Memory, Op, Trace, Traced

LONGEST_STRETCH = 64  # operations; a kernel's arguments must fit 4 kB
SMALL_VALUES = 1 << 12


def compiled(trace: Trace) -> list[Call]:
    return trace.device.calls(fused(trace))


def fused(trace: Trace) -> list[Work]:
    simplify(trace)
    groups: list[_Group] = []
    for op in trace.ops:
        _group_for(op, groups).add(op)
    trace.clear()
    return _placed(groups, trace.device)


class _Group:
    """A stretch, a pipeline of products, or one call."""

    def __init__(self, first: Op) -> None:
        self.kind, self.first, self.shape = first.kind, first, _shape(first)
        self.ops: list[Op] = []
        self.views: dict[Memory, dict[Any, Traced]] = defaultdict(dict)  # all that it touches, by key
        self.written: set[Any] = set()  # keys

    def add(self, op: Op) -> None:
        self.ops.append(op)
        for view in op.reads + op.outputs:
            self.views[view.memory][view.key] = view
        self.written |= {out.key for out in op.outputs}

    def clashes(self, op: Op) -> list[tuple[Traced, Traced]]:
        """Pairs of views, one of `op` and one of the group, on account of which `op` may not run first."""
        return [
            (view, other)
            for views, writes in ((op.reads, False), (op.outputs, True))
            for view in views
            for key, other in self.views.get(view.memory, {}).items()
            if (writes or key in self.written) and (key == view.key or view.overlaps(other))
        ]


def _shape(op: Op) -> Any:
    return (op.inputs[0] if op.function is SUM else op.outputs[0]).shape if op.kind is MAP else None


def _group_for(op: Op, groups: list[_Group]) -> _Group:
    """The latest stretch of its shape that it can join. Failing that, small work goes first, to split no stretch."""
    if op.kind is PRODUCT and groups and groups[-1].first.function is op.function:
        return groups[-1]
    place, shape = len(groups), _shape(op)
    memories, size = [view.memory for view in op.reads + op.outputs], math.prod(shape or ())
    is_light = size <= SMALL_VALUES or op.function is SUM  # moving it up keeps no more memory in use
    for index in reversed(range(len(groups) if op.kind is MAP else 0)):
        group = groups[index]
        clashes = [] if group.views.keys().isdisjoint(memories) else group.clashes(op)
        in_step = (view.key == other.key and view.shape == shape for view, other in clashes)
        if group.shape == shape and len(group.ops) < LONGEST_STRETCH and all(in_step):
            return group
        if clashes or group.first.fence or not (group.kind is MAP or is_light):
            break
        if group.kind is MAP and math.prod(group.shape) > size / 2 and op.function is not SUM:
            place = index
    groups.insert(place, _Group(op))
    return groups[place]


def _placed(groups: list[_Group], device: Device) -> list[Work]:
    """Memory is reused as soon as it is spent, the most recent first: that is still in the cache."""
    first_group = {memory: group for group in reversed(groups) for memory in group.views}
    last_group = {memory: group for group in groups for memory in group.views}
    pool, free = device.pool, device.pool[::-1]
    homes: dict[Memory, Array] = {}

    def real(view: Traced) -> Array:
        memory, itemsize = view.memory, view.dtype.itemsize
        if memory.array is None and memory not in homes:
            size = max(memory.size * itemsize, 256)
            fitting = [place for place, piece in enumerate(free) if size <= piece.nbytes < 2 * size]
            pool.extend([] if fitting else [device.allocate(size)])
            homes[memory] = free.pop(fitting[-1]) if fitting else pool[-1]
        home, strides = homes.get(memory, memory.array), tuple(step * itemsize for step in view.steps)
        return device.view(home, view.offset * itemsize, view.shape, None if view.is_dense else strides, view.dtype)

    work: list[Work] = []
    for group in groups:
        ending = [memory for memory in group.views if last_group[memory] is group and memory.array is None]
        if group.kind is MAP:
            local = {memory for memory in ending if first_group[memory] is group}
            work.append(_stretch(group, ending, local, homes, real))
        elif group.kind is PRODUCT:
            work.append([(real(op.inputs[0]), real(op.inputs[1]), real(op.outputs[0])) for op in group.ops])
        else:
            arguments = [real(x) if isinstance(x, Traced) else x for x in group.first.inputs + group.first.outputs]
            work.append(partial(group.first.function, *arguments))
        for memory in ending:
            if memory in homes:
                free.append(homes.pop(memory))
    return work


def _stretch(
    group: _Group, ending: list[Memory], local: set[Memory], homes: dict[Memory, Array], real: Callable[[Traced], Array]
) -> Stretch:
    """What only this stretch uses becomes a temporary, and a result may overwrite an input that nothing else needs."""

    def is_plain(memory: Memory) -> bool:
        view, *others = group.views[memory].values()
        return not others and view.shape == group.shape

    ops = _without_last_copies(group.ops, {memory for memory in local if is_plain(memory)})
    last_use = {view.memory: op for op in ops for view in op.reads + op.outputs}
    operands: dict[Any, Any] = {}
    instructions, spent = [], []

    def operand(view: Any, is_written: bool = False) -> Any:
        if isinstance(view, Traced) and view.key not in operands:
            is_temporary = is_written and view.memory in local and is_plain(view.memory)
            operands[view.key] = Temporary(view.dtype) if is_temporary else real(view)
        return operands[view.key] if isinstance(view, Traced) else view

    for op in ops:
        inputs, (out,) = [operand(each) for each in op.inputs], op.outputs
        for view in op.reads:
            if view.memory in ending and last_use[view.memory] is op and view.is_whole and is_plain(view.memory):
                spent += [view.memory] * (view.memory in homes and view.memory not in spent)
        is_new = out.memory not in homes and out.memory not in local and out.memory.array is None
        donors = [memory for memory in spent if memory.dtype == out.dtype and memory in homes]
        if is_new and donors and out.is_whole and op.function is not SUM:
            homes[out.memory] = homes.pop(donors[-1])
        instructions.append(Instruction(op.function, inputs, operand(out, is_written=True)))
    return Stretch(group.shape, instructions)


def _without_last_copies(ops: list[Op], temporary: set[Memory]) -> list[Op]:
    """A temporary that is copied somewhere can be computed there."""
    writes = Counter(op.outputs[0].key for op in ops)
    moved: dict[Memory, Traced] = {}
    seen: set[Any] = set()
    for op in ops:
        if op.function is COPY and op.reads and (x := op.reads[0]).memory in temporary - moved.keys():
            out = op.outputs[0]
            is_free = out.key not in seen and out.memory not in temporary
            if is_free and x.dtype == out.dtype and writes[x.key] == writes[out.key] == 1:
                moved[x.memory] = out
        seen |= {view.key for view in op.reads + op.outputs}
    for op in ops:
        op.inputs = [moved.get(each.memory, each) if isinstance(each, Traced) else each for each in op.inputs]
        op.outputs = [moved.get(out.memory, out) for out in op.outputs]
    return [op for op in ops if not (op.function is COPY and op.inputs[0] is op.outputs[0])]
