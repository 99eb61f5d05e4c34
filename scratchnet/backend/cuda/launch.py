"""Compiling kernels, and passing them arguments of exactly their C types, which CuPy does not check."""

import hashlib
import math
from collections.abc import Sequence
from functools import cache, partial
from importlib import resources
from typing import Any

import numpy as np

from scratchnet.backend.cuda.generate import C_TYPES, Kernel, kernel_of
from scratchnet.backend.device import Array, Call, Stretch, ceil_div, module_of
from scratchnet.backend.windows import Window

THREADS = 256  # in a block
BLOCKS = 4096  # fill any card; beyond that, threads loop
SUMMING_THREADS, ROWS_PER_THREAD = 1 << 16, 8
LARGEST_INT = 2**31 - 2**17  # leaves room for a loop's last increment
PROLOGUE = '#define KERNEL extern "C" __global__ void\n'


def of_stretches(cupy: Any, stretches: Sequence[Stretch]) -> list[list[Call]]:
    """The launches for each. All kernels that are new are compiled in one go."""
    kernels, compiled = [kernel_of(stretch) for stretch in stretches], _generated(cupy)
    names = [f"fused_{hashlib.sha256((k.parameters + k.body).encode()).hexdigest()[:16]}" for k in kernels]
    if new := {name: kernel for name, kernel in zip(names, kernels, strict=True) if name not in compiled}:
        sources = (f"KERNEL {name}({kernel.parameters}) {{\n{kernel.body}}}\n" for name, kernel in sorted(new.items()))
        module = cupy.RawModule(code=PROLOGUE + "".join(sources))
        compiled.update({name: module.get_function(name) for name in new})
    return list(map(_launches, map(compiled.get, names), kernels, stretches))


def _launches(function: Any, kernel: Kernel, stretch: Stretch) -> list[Call]:
    size, parts, finishing = math.prod(stretch.shape), kernel.sums, []
    threads = min(size, BLOCKS * THREADS)
    if kernel.sums:  # with whole rows of threads, each thread keeps to one channel
        channels = stretch.shape[-1]
        rows = min(ceil_div(size // channels, ROWS_PER_THREAD), ceil_div(SUMMING_THREADS, channels))
        threads = rows * channels
        if rows > 1:
            parts = [module_of(out).empty((rows, channels), dtype=out.dtype) for out in kernel.sums]
            block = min(channels, 32), min(ceil_div(rows, ROWS_PER_THREAD), 32)
            grid = ceil_div(channels, block[0]), 1
            finishing = [
                partial(_launch, "column_sums", grid, block, rows, channels, part, out)
                for part, out in zip(parts, kernel.sums, strict=True)
            ]
    arguments = (np.int32(threads), *parts, *kernel.arguments)
    return [partial(function, (ceil_div(threads, THREADS), 1), (THREADS, 1), arguments), *finishing]


def im2col(window: Window, x: Array, patches: Array) -> None:
    _launch_over("im2col", math.prod(window.out), x.shape[3], window, x, patches)


def col2im(window: Window, dpatches: Array, dx: Array) -> None:
    _launch_over("col2im", math.prod(window.size), dx.shape[3], window, dpatches, dx)


def source(dtype: np.dtype) -> str:
    kernels = resources.files(__package__).joinpath("kernels.cu").read_text("utf-8")
    return f"{PROLOGUE}typedef {C_TYPES[dtype.name]} real;\n{kernels}"


def _launch_over(name: str, rows: int, channels: int, window: Window, given: Array, out: Array) -> None:
    columns = out.size // rows
    if max(columns, given.size // math.prod(given.shape[:2])) > LARGEST_INT:
        raise MemoryError("one pixel of a batch has too many values for a GPU kernel.")
    across = ceil_div(columns, THREADS)
    struct = np.array([(np.array(window),)], [("fields", np.int32, np.shape(window))])  # CuPy passes one item by value
    grid = across, max(1, min(rows, BLOCKS // across))
    _launch(name, grid, (THREADS, 1), rows, columns, channels, struct, given, out)


def _launch(name: str, grid: tuple[int, int], block: tuple[int, int], *arguments: Any) -> None:
    kernel = _written(module_of(arguments[-1]), arguments[-1].dtype, name)
    kernel(grid, block, tuple(np.int32(each) if isinstance(each, int) else each for each in arguments))


@cache
def _generated(cupy: Any) -> dict[str, Any]:
    return {}


@cache
def _written(cupy: Any, dtype: np.dtype, name: str) -> Any:
    return cupy.RawModule(code=source(dtype)).get_function(name)  # CuPy compiles one source only once
