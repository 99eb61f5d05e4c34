"""Cutting a trace into stretches of elementwise work, and giving its arrays their places in memory."""

import math
from collections import Counter, defaultdict
from functools import partial
from typing import Any

from scratchnet.backend import Array, Device
from scratchnet.backend.device import COPY, SUM, Call, Instruction, Stretch, Temporary, Work
from scratchnet.engine.arena import Home, pack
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
    first = {memory: n for n, group in reversed(list(enumerate(groups))) for memory in group.views}
    last = {memory: n for n, group in enumerate(groups) for memory in group.views}
    passing = (memory for memory in last if memory.array is None)
    homes = {each: Home(each.size * each.dtype.itemsize, first[each], last[each]) for each in passing}
    temporaries = [_economize(group, n, homes) if group.kind is MAP else {} for n, group in enumerate(groups)]
    arena = device.arena(pack(list(dict.fromkeys(homes.values()))))

    def real(view: Traced) -> Array:
        memory, start = (arena, homes[view.memory].offset) if view.memory in homes else (view.memory.array, 0)
        strides = None if view.is_dense else tuple(step * view.dtype.itemsize for step in view.steps)
        return device.view(memory, start + view.offset * view.dtype.itemsize, view.shape, strides, view.dtype)

    def as_work(group: _Group, temporary: dict[Memory, Temporary]) -> Work:
        views = {view.key: view for op in group.ops for view in op.reads + op.outputs}
        arrays = {key: temporary.get(view.memory) or real(view) for key, view in views.items()}
        rows = [[arrays[x.key] if isinstance(x, Traced) else x for x in op.inputs + op.outputs] for op in group.ops]
        if group.kind is MAP:
            pairs = zip(group.ops, rows, strict=True)
            return Stretch(group.shape, [Instruction(op.function, row[:-1], row[-1]) for op, row in pairs])
        return [(a, b, out) for a, b, out in rows] if group.kind is PRODUCT else partial(group.first.function, *rows[0])

    return list(map(as_work, groups, temporaries))


def _economize(group: _Group, place: int, homes: dict[Memory, Home]) -> dict[Memory, Temporary]:
    """What only this stretch uses becomes a temporary, and a result may overwrite an input that nothing else needs."""

    def is_plain(memory: Memory) -> bool:
        view, *others = group.views[memory].values()
        return not others and view.shape == group.shape

    ending = {each for each in group.views if each in homes and homes[each].last == place and is_plain(each)}
    written = {op.outputs[0].memory for op in group.ops}
    local = {each for each in ending & written if homes[each].first == place}
    for memory in local:
        del homes[memory]
    group.ops = _without_last_copies(group.ops, local)
    last_use = {view.memory: op for op in group.ops for view in op.reads + op.outputs}
    spent: dict[Memory, Home] = {}
    seen: set[Memory] = set()
    for op in group.ops:
        seen.update(view.memory for view in op.reads)
        for memory in (view.memory for view in op.reads if view.is_whole and last_use[view.memory] is op):
            spent |= {memory: homes[memory]} if memory in ending and memory not in local else {}
        (out,) = op.outputs
        is_new = out.memory in homes and homes[out.memory].first == place and out.memory not in seen
        donors = [memory for memory in spent if memory.dtype == out.dtype]
        if is_new and donors and out.is_whole and op.function is not SUM:
            home = spent.pop(donors[-1])
            home.last, homes[out.memory] = homes[out.memory].last, home
        seen.add(out.memory)
    return {memory: Temporary(memory.dtype) for memory in local}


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
