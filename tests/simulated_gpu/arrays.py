"""CuPy's arrays and functions.

Only listed functions and keywords exist; tests/peers checks the lists against real CuPy. Arrays do not mix with
host arrays, and results never come back as host scalars.
"""

import operator
from functools import partial
from typing import NamedTuple

import numpy as np

from simulated_gpu import card

UFUNCS = """add subtract multiply divide maximum minimum greater less_equal right_shift
    exp log sqrt tanh sin cos floor sign isfinite absolute arctan remainder""".split()  # noqa: SIM905
FUNCTIONS = {
    "arange": {"dtype"},
    "ascontiguousarray": {"dtype"},
    "broadcast_to": set(),
    "clip": set(),
    "concatenate": {"axis"},
    "cumsum": {"axis"},
    "einsum": set(),
    "empty": {"dtype"},
    "full": {"dtype"},
    "matmul": {"out"},
    "ones": {"dtype"},
    "pad": {"constant_values"},
    "repeat": {"axis"},
    "stack": {"axis"},
    "where": set(),
    "zeros": {"dtype"},
} | {name: {"out", "dtype", "casting"} for name in UFUNCS}
METHODS = {
    "all": set(),
    "argmax": {"axis", "out"},
    "astype": {"copy"},
    "copy": set(),
    "fill": set(),
    "max": {"axis", "keepdims", "out"},
    "mean": {"axis", "keepdims"},
    "reshape": set(),
    "sum": {"axis", "keepdims", "out"},
    "swapaxes": set(),
    "take": {"axis", "out"},
    "transpose": set(),
    "view": set(),
}
IN_PLACE = {"fill", "add.at", "setitem"}
THROUGH_CUBLAS = {"matmul", "einsum"}


class Pointer(NamedTuple):
    values: np.ndarray
    offset: int = 0
    ptr = property(lambda self: self.values.ctypes.data + self.offset)

    def __add__(self, offset):
        return Pointer(self.values, self.offset + offset)


def wrapped(values):
    array = object.__new__(ndarray)
    array._values = np.asarray(values)
    return array


class ndarray:
    __array_ufunc__ = None  # NumPy's functions and operators refuse it

    def __init__(self, shape, dtype, memptr, strides=None):
        self._values = np.ndarray(shape, dtype, memptr.values, memptr.offset, strides)

    def __getattr__(self, name):
        if name == "_values":  # of a copy that is still empty
            raise AttributeError(name)
        if name in ("shape", "ndim", "size", "dtype", "nbytes", "itemsize", "strides", "flags"):
            return getattr(self._values, name)
        if name == "data":
            return Pointer(self._values)
        if name == "T":
            return wrapped(self._values.T)
        if name in METHODS:
            return _on_device(name, getattr(self._values, name), METHODS[name])
        raise AttributeError(f"The CuPy double's arrays have no {name!r}.")

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def set(self, values):
        assert self.flags.c_contiguous
        card.transfer("to device")
        np.copyto(self._values, values, casting="no")

    def __len__(self):
        return len(self._values)

    def __iter__(self):
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index):
        index = index if isinstance(index, tuple) else (index,)
        index = index if any(part is ... for part in index) else (*index, ...)  # one item is a view too
        return _on_device("getitem", operator.getitem)(self, index)

    def __setitem__(self, index, value):
        _on_device("setitem", operator.setitem)(self, index, value)

    def __bool__(self):
        return bool(asnumpy(self))

    def __float__(self):
        return float(asnumpy(self))

    def __int__(self):
        return int(asnumpy(self))


def _unwrapped(value):
    if isinstance(value, ndarray):
        return value._values
    if isinstance(value, np.ndarray):
        raise TypeError("Unsupported type <class 'numpy.ndarray'>: a host array met a device array.")
    return type(value)(map(_unwrapped, value)) if type(value) in (tuple, list) else value


def _on_device(name, function, keywords=(), in_place=False):
    def call(*args, **kwargs):
        if unknown := kwargs.keys() - keywords:
            raise TypeError(f"{name}() got keywords that the CuPy double does not allow: {unknown}")
        if name in UFUNCS and any(isinstance(arg, list | tuple) for arg in args):
            raise TypeError("Unsupported type <class 'list'>")
        if name in THROUGH_CUBLAS and card.now.captured is not None:
            raise NotImplementedError("calling cuBLAS API during stream capture is currently unsupported")
        work = partial(function, *_unwrapped(args), **{key: _unwrapped(value) for key, value in kwargs.items()})
        if in_place or name in IN_PLACE or "out" in kwargs:
            card.launch(work)
            return args[0] if in_place else kwargs.get("out")
        with np.errstate(all="ignore"):
            result = np.asarray(work())
        if args and isinstance(args[0], ndarray) and (np.may_share_memory(result, args[0]._values) or not result.size):
            return wrapped(result)  # a view
        if name != "empty":
            card.launch((lambda: None) if card.now.captured is None else lambda: np.copyto(result, work()))
        return wrapped(card.allocated(result))

    return call


for _name in ("add", "sub", "mul", "truediv", "matmul", "pow", "xor", "and", "or", "rshift"):
    _function = getattr(operator, f"__{_name}__")
    setattr(ndarray, f"__{_name}__", _on_device(_name, _function))
    setattr(ndarray, f"__r{_name}__", _on_device(_name, lambda a, b, f=_function: f(b, a)))
    setattr(ndarray, f"__i{_name}__", _on_device(_name, getattr(operator, f"__i{_name}__"), in_place=True))
for _name in ("lt", "le", "gt", "ge", "eq", "ne", "neg", "abs"):
    setattr(ndarray, f"__{_name}__", _on_device(_name, getattr(operator, _name)))


def asarray(values, dtype=None, order=None):
    if isinstance(values, ndarray):
        return wrapped(np.asarray(values._values, dtype))
    card.transfer("to device")
    return wrapped(card.allocated(np.array(values, dtype, order="C")))


def asnumpy(array, out=None):
    card.transfer("to host")
    if out is None:
        return array._values.copy()
    np.copyto(out, array._values, casting="no")
    return out


def _poisoned(shape, dtype):
    """Uninitialised memory that shows if it is ever read."""
    return np.full(
        shape, np.nan if np.dtype(dtype).kind == "f" else 255 if dtype == np.uint8 else 1, dtype
    )  # bytes of 255 make NaN too


def namespace():
    functions = {
        name: _on_device(name, _poisoned if name == "empty" else getattr(np, name), keywords)
        for name, keywords in FUNCTIONS.items()
    }
    functions["add"].at = _on_device("add.at", np.add.at)
    return functions | {"ndarray": ndarray, "asarray": asarray, "asnumpy": asnumpy}
