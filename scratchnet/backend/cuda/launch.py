"""Compiling kernels, and passing them arguments of exactly their C types, which CuPy does not check."""

import hashlib
import math
from collections.abc import Sequence
from functools import cache, partial
from importlib import resources
from typing import Any

import numpy as np

from scratchnet.backend.cuda.generate import C_TYPES, THREADS, kernel_of
from scratchnet.backend.device import SUM, Array, Call, Instruction, Stretch, ceil_div, module_of
from scratchnet.backend.windows import Window

BLOCKS = 4096  # fill any card; beyond that, threads loop
SUM_WIDTH, ROWS_PER_THREAD, MOST_PARTS = 16, 8, 256
LARGEST_INT = 2**31 - 2**17  # leaves room for a loop's last increment
PROLOGUE = '#define KERNEL extern "C" __global__ void\n'


def of_stretches(cupy: Any, stretches: Sequence[Stretch]) -> list[list[Call]]:
    """The launches for each. All kernels that are new are compiled in one go."""
    plans, compiled = [_planned(stretch) for stretch in stretches], _generated(cupy)
    if new := {name: text for plan in plans for name, text, _ in plan if name not in compiled}:
        module = cupy.RawModule(code=PROLOGUE + "".join(f"KERNEL {name}{text}" for name, text in sorted(new.items())))
        compiled.update({name: module.get_function(name) for name in new})
    return [[partial(compiled[name], *how) for name, _, how in plan] for plan in plans]


def _planned(stretch: Stretch) -> list[tuple[str, str, tuple[Any, ...]]]:
    """Each launch's name, source, and (grid, block, arguments). A long sum takes a second, to add up the blocks'."""
    kernel, size = kernel_of(stretch), math.prod(stretch.shape)
    columns, parts, then = min(size, BLOCKS * THREADS), kernel.sums, []
    grid, block = (ceil_div(columns, THREADS), 1), (THREADS, 1)
    if kernel.sums:  # a column is a channel
        columns, rows = stretch.shape[-1], size // stretch.shape[-1]
        block = (width := min(columns, SUM_WIDTH)), min(THREADS // width, ceil_div(rows, ROWS_PER_THREAD))
        grid = (
            ceil_div(columns, width),
            min(ceil_div(rows, block[1] * ROWS_PER_THREAD), MOST_PARTS) if rows > MOST_PARTS else 1,
        )
    if grid[1] > 1:
        parts = [module_of(out).empty((grid[1], columns), dtype=out.dtype) for out in kernel.sums]
        sums = [Instruction(SUM, [part], out) for part, out in zip(parts, kernel.sums, strict=True)]
        then = _planned(Stretch(parts[0].shape, sums))
    text = f"({kernel.parameters}) {{\n{kernel.body}}}\n"
    name = f"fused_{hashlib.sha256(text.encode()).hexdigest()[:16]}"
    return [(name, text, (grid, block, (np.int32(columns), *parts, *kernel.arguments))), *then]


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
    sizes = map(np.int32, (rows, columns, channels))
    _written(module_of(out), out.dtype, name)(grid, (THREADS, 1), (*sizes, struct, given, out))


@cache
def _generated(cupy: Any) -> dict[str, Any]:
    return {}


@cache
def _written(cupy: Any, dtype: np.dtype, name: str) -> Any:
    return cupy.RawModule(code=source(dtype)).get_function(name)  # CuPy compiles one source only once
