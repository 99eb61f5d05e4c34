"""What a traced step runs on: copies of the layers, loss and optimizer, with traced arrays in place of real ones."""

import inspect
import math
import random
import traceback
from collections.abc import Callable, Collection
from types import CodeType
from typing import Any

import numpy as np

from scratchnet.backend import Array, Shape, module_of
from scratchnet.backend.workers import Shard, share
from scratchnet.config import Configurable, is_built_in
from scratchnet.engine.functions import Namespace
from scratchnet.engine.trace import MAP, Trace, Traced, TraceError
from scratchnet.engine.untraced import copied, untraced

ENTRIES = (
    "forward",
    "backward",
    "backpropagate",
    "value_and_gradient",
    "measure",
    "rates",
    "apply",
    "penalty",
    "gradient",
)
COUNTERS = {"iterations", "_learning_rate", "first_learning_rate", "steps_taken", "stop_training"}
UNWATCHED = COUNTERS | {"owner", "_idle_engines", "_calls", "history", "convolve", "convolve_backward"}
GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
FEWEST_SHARED = 1 << 14  # values of one weight for each worker


def traced_names(cls: type) -> set[str]:
    """Every name in the code that a step can reach through the class's methods."""
    names: set[str] = set()
    codes = [code for name in ENTRIES for code in _codes(cls, name)]
    while codes:
        code = codes.pop()
        codes += [each for each in code.co_consts if isinstance(each, CodeType)]
        codes += [each for name in set(code.co_names) - names for each in _codes(cls, name)]
        names.update(code.co_names)
    return names.union(ENTRIES)


def _codes(cls: type, name: str) -> list[CodeType]:
    found = (vars(base)[name] for base in cls.__mro__ if name in vars(base))
    return [each.__code__ for each in found if inspect.isfunction(each)]


def is_traceable(value: Any) -> bool:
    """Built-in code is. Other code must say so, in the class that defines it or in a subclass."""
    if any(inspect.isfunction(getattr(type(value), name, None)) for name in vars(value)):
        return False  # a method was replaced on the object itself
    for cls in type(value).__mro__:
        if "traceable" in vars(cls) or is_built_in(cls):
            return bool(getattr(value, "traceable", True) if "traceable" in vars(cls) else True)
        if vars(cls).keys() & traced_names(type(value)):
            return False
    return False


def attributes(value: Any) -> list[Any]:
    """All that a trace may have taken from an object, to compare by identity."""
    values = [each for name, each in vars(value).items() if name not in UNWATCHED]
    return values + [item for each in values if type(each) is list for item in each]


class TracedShard(Shard):
    """A shard whose work is recorded and not done. Classes in `refused` run untraced."""

    def __init__(self, real: Shard, earlier: Trace | None = None, refused: Collection[type] = ()) -> None:
        vars(self).update(vars(real))
        self.real, self.refused, self.trace = real, refused, Trace(real.device, earlier)
        self.copies: dict[int, tuple[Any, Any]] = {}  # an object and its stand-in, by the object's id
        self.untraced: list[Any] = []
        self._meetings, self._loads = 0, [0] * real.meeting.size

    @property
    def xp(self) -> Any:
        return Namespace(self.trace)

    def stand_in(self, value: Any) -> Any:
        return copied(value, self._replacement, self.copies, kinds=Configurable)

    def _replacement(self, value: Any) -> Any:
        if isinstance(value, np.ndarray) or module_of(value) is not np:
            is_live = module_of(value) is self.device.xp and value.flags.c_contiguous
            return self.trace.outside(value) if is_live else self.trace.operand(value)
        if not any(hasattr(value, entry) for entry in ENTRIES) or not isinstance(value, Configurable):
            return value
        if type(value) in self.refused or not is_traceable(value):
            self.untraced.append(value)
            return untraced(value, self.trace, self.real)
        return None

    def check_copies(self, before: dict[int, list[Any]]) -> None:
        """A trace cannot repeat a draw from a generator, nor a change to an attribute."""
        for original, stand_in in self.copies.values():
            if type(stand_in) is type(original) and isinstance(original, Configurable):
                now, then = attributes(stand_in), before.get(id(original))
                if then is not None and list(map(id, now)) != list(map(id, then)):
                    raise TraceError("it keeps state on self; return it in the cache", stand_in)
                if counters := (names := traced_names(type(original))) & {*COUNTERS, "learning_rate"}:
                    raise TraceError(f"it reads {min(counters)}, which changes from step to step", stand_in)
                if any(isinstance(each, GENERATORS) for each in now) or "random" in names:
                    raise TraceError("it draws random numbers; use step.uniform or step.bernoulli", stand_in)

    def gather(self, parts: list[Array]) -> list[list[Array]]:
        """Each part is made in a row of a table that all workers can read."""
        if self.meeting.size == 1:
            return [parts]
        rows = []
        for part in parts:
            self._meetings += 1
            if (key := (self._meetings, part.shape, part.dtype)) not in self.meeting.tables:
                pieces = (self.device.allocate(part.size * part.dtype.itemsize) for _ in range(self.meeting.size))
                self.meeting.tables[key] = [self.device.view(each, 0, part.shape, None, part.dtype) for each in pieces]
            row = [self.trace.outside(array) for array in self.meeting.tables[key]]
            row[self.rank] = self.trace.deliver(part, self.meeting.tables[key][self.rank])
            rows.append(row)
        self.trace.call(self.meeting.wait, [self.rank], [], fence=True)
        return [[row[rank] for row in rows] for rank in range(self.meeting.size)]

    def add_across_processes(self, array: Array) -> None:
        self.trace.call(self.real.add_across_processes, [], [array], fence=True)

    def divide(self, update: Callable[[], None], shape: Shape) -> None:
        """If it goes value by value, each worker keeps a part of it. Otherwise the least busy one keeps it all."""
        start, size, workers = len(self.trace.ops), math.prod(shape), self.meeting.size
        update()
        ops = self.trace.ops[start:]
        views = [view for op in ops for view in op.reads + op.outputs]
        is_elementwise = (
            all(view.size == 1 or (view.shape == shape and view.is_dense) for view in views)
            and all(op.kind is MAP for op in ops)
            and all(op.outputs[0].size == size or op.outputs[0].memory.array is None for op in ops)
        )
        if is_elementwise and size >= FEWEST_SHARED * workers:
            part = share(range(size), self.rank, workers)

            def cut(view: Any) -> Any:
                if not isinstance(view, Traced):
                    return view
                length = (len(part),) if view.size == size else ()
                return Traced(self.trace, view.memory, length, offset=view.offset + part.start * len(length))

            for op in ops:
                op.inputs, op.outputs = list(map(cut, op.inputs)), list(map(cut, op.outputs))
            return
        owner = self._loads.index(min(self._loads))
        self._loads[owner] += size
        del self.trace.ops[start if owner != self.rank else len(self.trace.ops) :]


def culprit(error: BaseException) -> Any:
    """The innermost layer, loss, optimizer or regularizer whose code led to an error."""
    if isinstance(error, TraceError) and error.args[1:]:
        return error.args[1]
    owners = [frame.f_locals.get("self") for frame, _ in traceback.walk_tb(error.__traceback__)]
    return next((owner for owner in reversed(owners) if isinstance(owner, Configurable)), None)
