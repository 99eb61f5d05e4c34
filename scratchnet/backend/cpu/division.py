"""Dividing each piece of one step's work among the workers, where dividing the batch would leave them too little.

A transform convolution is divided by its points, so its kernel is transformed once, and not once by each worker.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from scratchnet.backend.cpu import CACHE_LINE_BYTES
from scratchnet.backend.device import SUM, Array, Call, Instruction, Product, Stretch, Work, ceil_div, even_runs
from scratchnet.backend.workers import Meeting

LEAST_MULTIPLY_ADDS, LEAST_VALUES = 1_000_000, 100_000  # for each worker, to repay their waiting for each other
LEAST_VALUES_IN_A_CALL = 40_000  # or threads do little but hand each other the interpreter lock


def divided(work: Sequence[Work], devices: Sequence[Any], meeting: Meeting) -> list[list[Call]]:
    """Each worker's calls. Small pieces go to the first."""
    tapes: list[list[Call]] = [[] for _ in devices]
    were_several = False
    for piece in work:
        for parts in _stages(piece, devices):
            for rank, tape in enumerate(tapes):
                tape += [partial(meeting.wait, rank)] * (were_several or len(parts) > 1)
                tape += devices[rank].calls(parts[rank : rank + 1])
            were_several = len(parts) > 1
    return tapes


def _stages(piece: Work, devices: Sequence[Any]) -> list[list[Work]]:
    if isinstance(piece, Stretch):
        values = math.prod(piece.shape)
        count = min(len(devices), values * len(piece.instructions) // LEAST_VALUES, values // LEAST_VALUES_IN_A_CALL)
        return (
            _of_stretch(piece, count, devices[0])
            if count > 1 and math.prod(piece.shape[:-1] or piece.shape) > 1
            else [[piece]]
        )
    if isinstance(piece, list):
        count = min(len(devices), sum(out.size * max(a.shape[-1], 8) for a, _, out in piece) // LEAST_MULTIPLY_ADDS)
        return [_of_products(piece, count, devices) if count > 1 else [piece]]
    return [[piece]]


def _runs(length: int, count: int) -> list[slice]:
    return even_runs(length, ceil_div(length, count))


def _of_stretch(stretch: Stretch, count: int, device: Any) -> list[list[Work]]:
    """Along its first long axis. Each worker's sums go in a row of their own, and the rows are added afterwards."""
    shape, instructions = stretch
    sums = [out for function, _, out in instructions if function is SUM]
    axes = [axis for axis in range(max(1, len(shape) - 1)) if shape[axis] > 1]
    axis = next((axis for axis in axes if sums or shape[axis] >= 2 * count), axes[0])  # a sum needs one run of memory
    runs = _runs(shape[axis], count)
    rows = [device.own(("sums", n), (len(runs), len(out)), out.dtype) for n, out in enumerate(sums)]
    parts: list[Work] = []
    for rank, run in enumerate(runs):
        cut = {id(out): table[rank] for out, table in zip(sums, rows, strict=True)}
        for operand in (each for _, inputs, out in instructions for each in [*inputs, out]):
            own_axis = axis - len(shape) + getattr(operand, "ndim", 0)
            moves = own_axis >= 0 and operand.shape[own_axis] > 1
            cut.setdefault(id(operand), operand[(slice(None),) * own_axis + (run,)] if moves else operand)
        part = [Instruction(f, [cut[id(each)] for each in inputs], cut[id(out)]) for f, inputs, out in instructions]
        parts.append(Stretch((*shape[:axis], run.stop - run.start, *shape[axis + 1 :]), part))
    totals = [Instruction(SUM, [table], out) for table, out in zip(rows, sums, strict=True)]
    return [parts, [Stretch(rows[0].shape, totals)]] if sums else [parts]


def _of_products(products: list[Product], count: int, devices: Sequence[Any]) -> list[Work]:
    a, b, out = products[0]
    if out.ndim == 2 and len(a) >= b.shape[1]:
        return [[(a[run], b, out[run])] for run in _runs(len(a), count)]
    if out.ndim == 2:
        return [[(a, b[:, run], out[:, run])] for run in _runs(b.shape[1], count)]

    def part(array: Array, run: slice, rank: int) -> Array:
        if array.ndim > 2 and rank and not array.strides[0]:  # its items take turns in one piece of memory
            memory = devices[rank].arena(array.base.nbytes - CACHE_LINE_BYTES)
            offset = (array.ctypes.data - array.base.ctypes.data) // CACHE_LINE_BYTES * CACHE_LINE_BYTES
            array = np.ndarray(array.shape, array.dtype, memory, offset, array.strides)
        return array[run] if array.ndim > 2 else array

    runs = enumerate(_runs(len(out), count))
    return [[(part(a, run, n), part(b, run, n), part(out, run, n)) for a, b, out in products] for n, run in runs]
