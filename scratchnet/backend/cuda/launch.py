"""Compiling the kernels, and passing them arguments of exactly their C types, which CuPy does not check."""

from functools import cache
from importlib import resources
from typing import Any

import numpy as np

from scratchnet.backend.primitives import Primitives
from scratchnet.backend.windows import Window

FILES = ("common.cu", "channels.cu", "windows.cu", "augmentation.cu", "learning.cu")
THREADS = 256  # in a block
BLOCKS = 4096  # fill any card; beyond that, threads loop
MOST_TENSORS = 96  # in one update: a kernel's arguments must fit 4 kB
LARGEST_INT = 2**31 - 2**17  # leaves room for a loop's last increment


def source(dtype: np.dtype) -> str:
    real = {"float32": "float", "float64": "double"}[dtype.name]
    header = f"typedef {real} real;\nconstexpr int THREADS = {THREADS}, MOST_TENSORS = {MOST_TENSORS};\n"
    return header + "".join(resources.files(__package__).joinpath(name).read_text("utf-8") for name in FILES)


def launch(step: Primitives, name: str, grid: tuple[int, int], block: tuple[int, int], *arguments: Any) -> None:
    _kernel(step.xp, step.dtype, name)(grid, block, tuple(_as_c(argument, step.dtype) for argument in arguments))


def launch_over(step: Primitives, name: str, rows: int, columns: int, *arguments: Any) -> None:
    """For a kernel that uses MY_COLUMN and MY_ROWS."""
    across = -(-columns // THREADS)
    launch(step, name, (across, max(1, min(rows, BLOCKS // across))), (THREADS, 1), rows, columns, *arguments)


def by_value(values: np.ndarray) -> np.ndarray:
    """A C struct with these bytes. CuPy passes a host array of one item by value."""
    return np.array([(values,)], [("fields", values.dtype, values.shape)])


@cache
def _module(cupy: Any, dtype: np.dtype) -> Any:
    return cupy.RawModule(code=source(dtype))


@cache
def _kernel(cupy: Any, dtype: np.dtype, name: str) -> Any:
    return _module(cupy, dtype).get_function(name)


def _as_c(argument: Any, real: np.dtype) -> Any:
    if argument is None:
        return np.uintp(0)
    if isinstance(argument, Window):
        return by_value(np.array(argument, np.int32))
    if isinstance(argument, int):
        if argument > LARGEST_INT:
            raise MemoryError(f"one axis of a batch has {argument:,} values, too many for a GPU kernel.")
        return np.int32(argument)
    return real.type(argument) if isinstance(argument, float) else argument
