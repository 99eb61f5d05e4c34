"""Recording the NumPy calls of a step, to make them again without the Python around them.

Threads take turns at Python code, so that code is what limits them. Every step makes the same calls on the same
memory, and only the contents differ. This is the CPU's counterpart of a CUDA graph.
"""

import operator
import threading
from collections.abc import Callable, Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from scratchnet.backend.memory import MemoryPool

Call = Callable[[], object]


class _Recorder(threading.local):
    calls: list[Call]
    pool: MemoryPool


recorder = _Recorder()


class Taped:
    """An array whose computations are recorded. What cannot be, such as reading a value, raises."""

    __array_ufunc__ = None
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, values: np.ndarray, lease: object = None) -> None:
        self.values, self._lease = values, lease  # the pool reuses the memory when the lease is dropped
        self.shape, self.ndim, self.size, self.strides = values.shape, values.ndim, values.size, values.strides
        self.dtype, self.itemsize, self.nbytes = values.dtype, values.itemsize, values.nbytes

    def __getattr__(self, name: str) -> Any:
        if name in ("all", "argmax", "max", "mean", "sum"):
            return partial(compute, getattr(np.ndarray, name), self)
        if name in ("swapaxes", "transpose"):
            return partial(view, getattr(np.ndarray, name), self)
        raise AttributeError(f"{name} cannot be recorded")

    def __bool__(self) -> bool:
        raise TypeError("reading an array's value cannot be recorded")

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator["Taped"]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: Any) -> "Taped":
        index = index if isinstance(index, tuple) else (index,)
        if not all(part is None or part is ... or isinstance(part, int | slice) for part in index):
            raise TypeError("only slicing can be recorded; use take")
        return Taped(self.values[index if ... in index else (*index, ...)], self._lease)

    def __setitem__(self, index: Any, value: Any) -> None:
        target = self[index].values
        if not (isinstance(value, Taped) and value.values.__array_interface__ == target.__array_interface__):
            record(partial(operator.setitem, target, ..., _raw(value)))

    @property
    def T(self) -> "Taped":
        return self.transpose()

    def reshape(self, *shape: Any) -> "Taped":
        reshaped = self.values.reshape(*shape)
        if np.may_share_memory(reshaped, self.values):
            return Taped(reshaped, self._lease)
        copy = empty(reshaped.shape, self.dtype)
        Taped(copy.values.reshape(self.shape))[...] = self
        return copy

    def fill(self, value: float) -> None:
        record(partial(self.values.fill, value))

    def take(self, indices: "Taped", axis: int) -> "Taped":
        return compute(np.ndarray.take, self, indices, axis=axis, mode="clip")  # other modes copy the result

    def astype(self, dtype: Any) -> "Taped":
        converted = _laid_out_like(self.values.astype(dtype))
        converted[...] = self
        return converted


def record(call: Call) -> None:
    call()
    recorder.calls.append(call)


def empty(shape: tuple[int, ...], dtype: np.dtype, strides: tuple[int, ...] | None = None) -> Taped:
    return Taped(*recorder.pool.leased(shape, dtype, strides))


def compute(function: Callable[..., Any], *arguments: Any, out: Taped | None = None, **options: Any) -> Taped:
    raw = [_raw(argument) for argument in arguments]
    if out is None:
        out = _laid_out_like(np.asarray(function(*raw, **options)))
    record(partial(function, *raw, out=out.values, **options))
    return out


def view(function: Callable[..., Any], array: Taped, *arguments: Any, **options: Any) -> Taped:
    return Taped(function(array.values, *arguments, **options), array._lease)


def _created(function: Callable[..., np.ndarray], *arguments: Any, **options: Any) -> Taped:
    """Written afresh at each replay, since the step may go on to change it."""
    return (constant := Taped(function(*arguments, **options))).astype(constant.dtype)


def _laid_out_like(array: np.ndarray) -> Taped:
    return empty(array.shape, array.dtype, array.strides)  # the same order, so the same rounding in later sums


def _raw(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        raise TypeError("an array from outside the step cannot be recorded")
    if isinstance(value, list):
        return [_raw(item) for item in value]
    return value.values if isinstance(value, Taped) else value


def _define_operators() -> None:
    f: Any
    arithmetic = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide, "pow": np.power}
    for name, f in (arithmetic | {"or": np.bitwise_or, "xor": np.bitwise_xor, "rshift": np.right_shift}).items():
        setattr(Taped, f"__{name}__", lambda a, b, f=f: compute(f, a, b))
        setattr(Taped, f"__r{name}__", lambda a, b, f=f: compute(f, b, a))
        setattr(Taped, f"__i{name}__", lambda a, b, f=f: compute(f, a, b, out=a))
    for name, f in {"eq": np.equal, "ne": np.not_equal, "gt": np.greater, "lt": np.less, "neg": np.negative}.items():
        setattr(Taped, f"__{name}__", lambda *arguments, f=f: compute(f, *arguments))


class _TapedNumpy:
    """Stands in for the numpy module."""

    lib = SimpleNamespace(stride_tricks=SimpleNamespace(as_strided=partial(view, np.lib.stride_tricks.as_strided)))
    broadcast_to = staticmethod(partial(view, np.broadcast_to))
    arange = staticmethod(partial(_created, np.arange))
    asarray = Taped  # for constants

    def __init__(self) -> None:
        self.add = partial(compute, np.add)
        vars(self.add)["at"] = lambda *arguments: record(partial(np.add.at, *map(_raw, arguments)))

    def __getattr__(self, name: str) -> Any:
        if name in ("clip", "concatenate", "einsum", "stack") or isinstance(getattr(np, name), np.ufunc):
            return partial(compute, getattr(np, name))
        raise AttributeError(f"numpy.{name} cannot be recorded")


_define_operators()
xp = _TapedNumpy()
