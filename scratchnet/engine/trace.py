"""Tracing: running array code on arrays that have a shape but no values, to get the list of operations it makes."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from scratchnet.backend import Array, Device, Shape, module_of
from scratchnet.backend.device import COPY, SUM

MAP, PRODUCT, CALL = "map", "product", "call"  # kinds of operation
FUNCTIONS: dict[Any, Callable[..., Any]] = {}  # NumPy's functions, as functions.py traces them


class TraceError(Exception):
    """The code did something that a trace cannot repeat exactly."""


@dataclass(eq=False)
class Memory:
    size: int  # in values
    dtype: np.dtype
    array: Array = None  # if it outlives the step, as a weight does
    overwritten: bool = False  # wholly, by each operation that writes to it


@cache
def _ghosts(bits: int) -> tuple[np.ndarray, int]:
    """Bytes that are never written, and their address. NumPy works out views on them, with a byte for each value."""
    return (ghosts := np.empty(1 << bits, np.uint8)), ghosts.ctypes.data


@lru_cache(maxsize=1 << 12)
def _layout(shape: Shape, steps: Shape | None) -> tuple[int, Shape, bool]:
    """The number of values, the steps with 0 for an axis of one, and whether those leave no gaps."""
    dense = tuple(math.prod(shape[axis + 1 :]) * (length > 1) for axis, length in enumerate(shape))
    steps = dense if steps is None else tuple(s * (n > 1) for s, n in zip(steps, shape, strict=True))
    return math.prod(shape), steps, steps == dense


@dataclass(eq=False)
class Op:
    kind: str
    function: Any  # of a MAP, as in an Instruction; of a CALL, it takes the inputs and then the outputs
    inputs: list[Any]
    outputs: list["Traced"]
    fence: bool = False  # it has effects that its outputs do not show

    @property
    def reads(self) -> list["Traced"]:
        return [each for each in self.inputs if isinstance(each, Traced)]


class Traced(np.lib.mixins.NDArrayOperatorsMixin):
    """A view of some Memory. NumPy's mixin turns every operator into a call of __array_ufunc__."""

    def __init__(self, trace: "Trace", memory: Memory, shape: Shape, steps: Shape | None = None, offset: int = 0):
        self.trace, self.memory, self.dtype = trace, memory, memory.dtype
        self.shape, self.ndim, self.offset = shape, len(shape), offset
        self.size, self.steps, self.is_dense = _layout(shape, steps)
        self.is_whole = self.is_dense and self.size == memory.size

    @property
    def key(self) -> tuple[Any, ...]:
        return self.memory, self.offset, self.shape, self.steps

    @property
    def ghost(self) -> np.ndarray:
        return np.ndarray(self.shape, np.uint8, _ghosts(self.memory.size.bit_length())[0], self.offset, self.steps)

    def overlaps(self, other: "Traced") -> bool:
        return self.memory is other.memory and (self.is_whole or np.shares_memory(self.ghost, other.ghost))

    def viewed(self, change: Callable[[np.ndarray], np.ndarray]) -> "Traced":
        view = change(self.ghost)
        offset = (view.ctypes.data - _ghosts(self.memory.size.bit_length())[1]) * (view.size > 0)
        if not 0 <= offset <= self.memory.size:  # it is a copy, as a reshape may have to be
            return self.copy().viewed(change)
        return Traced(self.trace, self.memory, view.shape, view.strides, offset)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = (None,), **options: Any) -> Any:
        if (ufunc, method) in FUNCTIONS and out[0] is None:
            return FUNCTIONS[ufunc, method](self.trace, *inputs, **options)
        if method != "__call__" or options or ufunc.nout > 1 or ufunc.signature:
            raise TraceError(f"this form of {ufunc.__name__} cannot be traced")
        return self.trace.map(ufunc, inputs, out[0])

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function not in FUNCTIONS or "out" in options:
            raise TraceError(f"{function.__name__} cannot be traced")
        return FUNCTIONS[function](self.trace, *arguments, **options)

    def __getattr__(self, name: str) -> Any:
        """x.sum(...) is np.sum(x, ...)."""
        if getattr(np, name, None) not in FUNCTIONS or name == "sort":
            raise AttributeError(f"a traced array has no {name}")
        return partial(getattr(np, name), self)

    def __getitem__(self, index: Any) -> "Traced":
        index = index if isinstance(index, tuple) else (index,)
        picks = [n for n, part in enumerate(index) if isinstance(part, Traced | np.ndarray | list | tuple | bool)]
        if not picks:
            return self.viewed(lambda ghost: ghost[index if ... in index else (*index, ...)])
        others = [part for n, part in enumerate(index) if n != picks[0]]
        if picks[1:] or not all(isinstance(part, slice) or part is ... for part in others):
            raise TraceError("only slices and one array of positions can be traced as an index")
        axis = picks[0] - len(index) if any(part is ... for part in index[: picks[0]]) else picks[0]
        return self[(*index[: picks[0]], slice(None), *index[picks[0] + 1 :])].take(index[picks[0]], axis=axis)

    def __setitem__(self, index: Any, value: Any) -> None:
        if (target := self[index]).memory is not self.memory:
            raise TraceError("assigning to an array of positions cannot be traced")
        if not (isinstance(value, Traced) and value.key == target.key):  # as after x[part] += ...
            self.trace.map(COPY, [value], target)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator["Traced"]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        return f"<traced {self.dtype} array of shape {self.shape}; to see values, run eagerly>"

    def _value(self, *_: Any, **__: Any) -> Any:
        raise TraceError("it needs an array's values, as `if`, float() and np.asarray() do")

    __array__ = __bool__ = __float__ = __int__ = __index__ = item = tolist = _value

    @property
    def T(self) -> "Traced":
        return self.transpose()

    def transpose(self, *axes: Any) -> "Traced":
        return self.viewed(lambda ghost: ghost.transpose(*axes))

    def reshape(self, *shape: Any) -> "Traced":
        return self.viewed(lambda ghost: ghost.reshape(*shape))

    def astype(self, dtype: DTypeLike, copy: bool = True) -> "Traced":
        if not copy and self.dtype == dtype:
            return self
        return self.trace.map(COPY, [self], self.trace.empty(self.shape, dtype))

    def copy(self) -> "Traced":
        return self.astype(self.dtype)

    def flatten(self) -> "Traced":
        return self.copy().reshape(-1)

    def fill(self, value: float) -> None:
        self[...] = value


class Trace:
    """The operations of one worker's step. With an `earlier` trace of the same step, it insists on the same numbers."""

    def __init__(self, device: Device, earlier: "Trace | None" = None) -> None:
        self.device = device
        self.ops: list[Op] = []
        self._outside: dict[int, Traced] = {}
        self._numbers: list[bytes] = []
        self._earlier_numbers = earlier and iter(earlier._numbers)

    def clear(self) -> None:
        """Let go of the arrays, which would otherwise wait in reference cycles for the collector."""
        self.ops, self._outside = [], {}

    def empty(self, shape: Any, dtype: DTypeLike = float) -> Traced:
        shape = tuple(map(int, shape if isinstance(shape, tuple | list) else (shape,)))
        return Traced(self, Memory(math.prod(shape), np.dtype(dtype)), shape)

    def outside(self, array: Array) -> Traced:
        """Stands for a contiguous array on the device, whatever it holds when the step is played."""
        if id(array) not in self._outside:
            self._outside[id(array)] = Traced(self, Memory(array.size, array.dtype, array), array.shape)
        return self._outside[id(array)]

    def operand(self, value: Any, dtype: DTypeLike | None = None) -> Any:
        """A traced array, or a NumPy scalar. Anything else becomes a constant."""
        if isinstance(value, Traced):
            return value
        if module_of(value) is not np:
            raise TraceError("it uses an array that is not an attribute")
        value = np.array(value, dtype, order="C")
        self._numbers.append(value.tobytes())
        if self._earlier_numbers and next(self._earlier_numbers, None) != self._numbers[-1]:
            raise TraceError("it uses numbers that change from call to call")
        return self.outside(self.device.xp.asarray(value)) if value.ndim else value[()]

    def map(self, function: Any, inputs: Sequence[Any], out: Any = None) -> Traced:
        """Value by value, with NumPy's broadcasting and promotion."""
        if isinstance(function, np.ufunc):
            inputs = [
                each if type(each) in (int, float) or hasattr(each, "dtype") else np.array(each) for each in inputs
            ]
            *dtypes, dtype = function.resolve_dtypes((*(getattr(each, "dtype", type(each)) for each in inputs), None))
        else:
            dtypes, dtype = [np.dtype(bool), out.dtype, out.dtype][-len(inputs) :], out.dtype
        operands = [self.operand(each, kind) for each, kind in zip(inputs, dtypes, strict=True)]
        shapes = {each.shape for each in [*operands, *[out] * (out is not None)]} - {()}
        shape = np.broadcast_shapes(*shapes) if len(shapes) > 1 else min(shapes, default=())
        out = self.empty(shape, dtype) if out is None else out
        if not isinstance(out, Traced) or out.shape != shape or not np.can_cast(dtype, out.dtype, "same_kind"):
            raise TraceError(
                f"a {dtype} result of shape {shape} cannot be traced into {type(out).__name__} {out.shape}"
            )
        for place, each in enumerate(operands):  # or the order of the values would matter
            if isinstance(each, Traced) and each.memory is out.memory and each.key != out.key and each.overlaps(out):
                operands[place] = each.copy()
        if self.device.can_fuse(function, [dtype, *(each.dtype for each in [*operands, out])]):
            self.ops += [Op(MAP, function, operands, [out])] * (out.size > 0)
        elif function is COPY:
            self.call(lambda value, array: array.__setitem__(..., value), operands, [out])
        else:
            unfused = getattr(self.device.xp, function.__name__)
            self.call(lambda *arrays: unfused(*arrays[:-1], out=arrays[-1]), operands, [out])
        return out

    def channel_sums(self, x: Traced) -> Traced:
        self.ops.append(Op(MAP, SUM, [x if x.is_dense else x.copy()], [out := self.empty(x.shape[-1:], x.dtype)]))
        return out

    def products(self, products: Sequence[tuple[Traced, Traced, Traced]]) -> None:
        """out = a @ b for each (a, b, out). A device may take each item of a stack through all of them."""
        pipeline = object()
        self.ops += [Op(PRODUCT, pipeline, [a, b], [out]) for a, b, out in products]

    def call(self, function: Any, inputs: Sequence[Any], outputs: Sequence[Traced], fence: bool = False) -> None:
        self.ops.append(Op(CALL, function, list(inputs), list(outputs), fence))

    def deliver(self, value: Traced, array: Array) -> Traced:
        """Have `value` end up in a contiguous array that nothing else touches; if possible, be made there."""
        if value.is_whole and value.memory.array is None and value.dtype == array.dtype:
            value.memory.array = array
            return value
        return self.map(COPY, [value], self.outside(array))
