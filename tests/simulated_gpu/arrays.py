"""A stand-in for CuPy that computes with NumPy and refuses what CuPy refuses.

Only listed functions and keywords exist; tests/peers checks the lists against real CuPy. Arrays do not mix with
host arrays, results never come back as host scalars, and every transfer is counted.
"""

import operator
from collections import Counter
from types import ModuleType, SimpleNamespace

import numpy as np

UFUNCS = """add subtract multiply divide maximum minimum greater less_equal right_shift
    exp log sqrt tanh sin cos floor sign isfinite""".split()  # noqa: SIM905
FUNCTIONS = {
    "arange": {"dtype"},
    "broadcast_to": set(),
    "clip": set(),
    "concatenate": {"out"},
    "einsum": set(),
    "empty": {"dtype"},
    "matmul": {"out"},
    "ones": {"dtype"},
    "stack": {"axis"},
    "where": set(),
    "zeros": {"dtype"},
} | {name: {"out", "dtype", "casting"} for name in UFUNCS}
METHODS = {
    "all": set(),
    "argmax": {"axis"},
    "astype": {"copy"},
    "copy": set(),
    "fill": set(),
    "max": {"axis", "keepdims"},
    "mean": {"axis", "keepdims"},
    "reshape": set(),
    "sum": {"axis", "keepdims"},
    "swapaxes": set(),
    "take": {"axis"},
    "transpose": set(),
    "view": set(),
}
transfers = Counter()  # "to host" is a synchronisation


class ndarray:
    __array_ufunc__ = None  # NumPy's functions and operators refuse it

    def __init__(self, values):
        self._values = np.asarray(values)

    def __getattr__(self, name):
        if name in ("shape", "ndim", "size", "dtype", "nbytes", "itemsize", "strides"):
            return getattr(self._values, name)
        if name == "T":
            return ndarray(self._values.T)
        if name in METHODS:
            return _on_device(name, getattr(self._values, name), METHODS[name])
        raise AttributeError(f"The CuPy double's arrays have no {name!r}.")

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __len__(self):
        return len(self._values)

    def __iter__(self):
        return map(ndarray, self._values)

    def __getitem__(self, index):
        return ndarray(self._values[_unwrapped(index)])

    def __setitem__(self, index, value):
        self._values[_unwrapped(index)] = _unwrapped(value)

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


def _on_device(name, function, keywords=()):
    def call(*args, **kwargs):
        if unknown := kwargs.keys() - keywords:
            raise TypeError(f"{name}() got keywords that the CuPy double does not allow: {unknown}")
        if name in UFUNCS and any(isinstance(arg, list | tuple) for arg in args):
            raise TypeError("Unsupported type <class 'list'>")
        result = function(*_unwrapped(args), **{key: _unwrapped(value) for key, value in kwargs.items()})
        return None if result is None else ndarray(result)

    return call


for _name in ("add", "sub", "mul", "truediv", "matmul", "pow", "xor", "and", "or", "rshift"):
    _function = getattr(operator, f"__{_name}__")
    setattr(ndarray, f"__{_name}__", _on_device(_name, _function))
    setattr(ndarray, f"__r{_name}__", _on_device(_name, lambda a, b, f=_function: f(b, a)))
    setattr(ndarray, f"__i{_name}__", _on_device(_name, getattr(operator, f"__i{_name}__")))
for _name in ("lt", "le", "gt", "ge", "eq", "ne", "neg", "abs"):
    setattr(ndarray, f"__{_name}__", _on_device(_name, getattr(operator, _name)))


def asarray(values, dtype=None, order=None):
    if isinstance(values, ndarray):
        return ndarray(np.asarray(values._values, dtype))
    transfers["to device"] += 1
    return ndarray(np.array(values, dtype, order="C"))


def asnumpy(array):
    transfers["to host"] += 1
    return array._values.copy()


def _poisoned(shape, dtype):
    """Uninitialised memory that shows if it is ever read."""
    return np.full(shape, np.nan if np.dtype(dtype).kind == "f" else 1, dtype)


def module():
    cupy = ModuleType("cupy")
    for name, keywords in FUNCTIONS.items():
        setattr(cupy, name, _on_device(name, _poisoned if name == "empty" else getattr(np, name), keywords))
    cupy.add.at = _on_device("add.at", np.add.at)
    as_strided = _on_device("as_strided", np.lib.stride_tricks.as_strided, {"shape", "strides"})
    cupy.lib = SimpleNamespace(stride_tricks=SimpleNamespace(as_strided=as_strided))
    cupy.ndarray, cupy.asarray, cupy.asnumpy = ndarray, asarray, asnumpy
    return cupy
