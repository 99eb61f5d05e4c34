"""A stretch as NumPy calls: all its instructions on one block of values, which stays in the cache, then on the next."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from scratchnet.backend.cpu.products import Scratch
from scratchnet.backend.device import COPY, SUM, WHERE, Array, Call, Instruction, Shape, Stretch, Temporary, even_runs

BLOCK_VALUES = 1 << 16
SHORTEST_ROW = 1 << 11  # NumPy pays for each row that it broadcasts an operand over
FEWEST_ROWS = 4  # that repay repeating an operand along a row


def in_blocks(stretch: Stretch, scratch: Scratch) -> list[Call]:
    shape, instructions = _with_short_rows(stretch)
    split = _first_axis_of_row(shape)
    rows, row = shape[:split], shape[split:]
    calls: list[Call] = []
    arrays: dict[int, Array] = {}  # by the operand's id
    for function, inputs, out in instructions:
        for operand in inputs if function is SUM else [*inputs, out]:
            if id(operand) in arrays or isinstance(operand, Temporary):
                continue
            is_slow = function in (np.maximum, np.minimum) if operand.size == 1 else operand.shape[-len(row) :] != row
            if is_slow and row and operand.ndim <= len(row) and math.prod(rows) >= FEWEST_ROWS:
                arrays[id(operand)] = scratch(row, operand.dtype)
                calls.append(partial(np.copyto, arrays[id(operand)], operand))
            else:
                arrays[id(operand)] = np.asarray(operand)
    is_one_block = math.prod(shape) <= BLOCK_VALUES or (len(instructions) == 1 and instructions[0][0] is not WHERE)
    blocks, moving = ([(...,)], {}) if is_one_block else _blocks(shape, split, arrays)
    shapes = [next(iter(moving.values()))[block].shape for block in blocks] if moving else [shape]
    slots = _slots(instructions, max(shapes, key=math.prod), scratch)
    sums = {id(out): scratch((len(blocks), math.prod(row)), out.dtype) for f, _, out in instructions if f is SUM}
    for index, (block, block_shape) in enumerate(zip(blocks, shapes, strict=True)):
        here = arrays | {key: array[block] for key, array in moving.items()}
        here |= {key: slot[: block_shape[0]] if shape else slot for key, slot in slots.items()}
        for function, inputs, out in instructions:
            values = [here[id(operand)] for operand in inputs]
            if function is SUM:
                is_last = len(blocks) == 1 and len(row) == 1
                calls.append(_column_sums(values[0], out if is_last else sums[id(out)][index]))
            else:
                calls += _elementwise(function, values, here[id(out)], here.get(id(inputs)))
    if len(blocks) > 1 or len(row) > 1:
        calls += [_column_sums(sums[id(out)], out) for function, _, out in instructions if function is SUM]
    return calls


def _first_axis_of_row(shape: Shape) -> int:
    return max((axis for axis in range(1, len(shape)) if math.prod(shape[axis:]) >= SHORTEST_ROW), default=1)


def _with_short_rows(stretch: Stretch) -> Stretch:
    """Repeated operands and partial sums each take a row, so a long one is cut by splitting its first axis in two."""
    shape, axis = stretch.shape, _first_axis_of_row(stretch.shape)
    if axis >= len(shape) - 1 or math.prod(shape[axis:]) <= 2 * SHORTEST_ROW:
        return stretch
    length, inner = shape[axis], math.prod(shape[axis + 1 :])
    part = next(n for n in range(1, length + 1) if length % n == 0 and n * inner >= SHORTEST_ROW)

    def split(old: Shape) -> Shape:
        place = axis - len(shape) + len(old)
        return (*old[:place], *((length // part, part) if old[place] > 1 else (1, 1)), *old[place + 1 :])

    operands = {id(each): each for _, inputs, out in stretch.instructions for each in [*inputs, out]}
    having_axis = [x for x in operands.values() if getattr(x, "ndim", 0) >= len(shape) - axis]
    operands |= {id(x): x.reshape(split(x.shape)) for x in having_axis}
    steps = [Instruction(f, [operands[id(x)] for x in xs], operands[id(out)]) for f, xs, out in stretch.instructions]
    return Stretch(split(shape), steps)


def _blocks(shape: Shape, split: int, arrays: dict[int, Array]) -> tuple[list[Any], dict[int, Array]]:
    """An index for each block, and the arrays to take it of. Their first `split` axes become one if all allow it."""
    moving = {
        key: array if array.shape == shape else np.broadcast_to(array, shape)
        for key, array in arrays.items()
        if array.ndim > len(shape) - split
    } or {0: np.broadcast_to(0, shape)}
    axes = [axis for axis in range(split) if shape[axis] > 1]
    pairs = list(zip(axes, axes[1:], strict=False))  # noqa: RUF007
    if all(array.strides[i] == array.strides[j] * shape[j] for array in moving.values() for i, j in pairs):
        shape, split = (math.prod(shape[:split]), *shape[split:]), 1
        moving = {key: array.reshape(shape) for key, array in moving.items()}
    axis = next((axis for axis in range(split) if math.prod(shape[axis + 1 :]) <= BLOCK_VALUES), split - 1)
    runs = even_runs(shape[axis], BLOCK_VALUES // math.prod(shape[axis + 1 :]))
    return [(*outer, run) for outer in np.ndindex(shape[:axis]) for run in runs], moving


def _slots(instructions: list[Instruction], shape: Shape, scratch: Scratch) -> dict[int, Array]:
    """A block's room for each temporary, reused once that is spent. WHERE gets some under the id of its inputs."""
    last_use = {id(operand): index for index, (_, inputs, out) in enumerate(instructions) for operand in [*inputs, out]}
    slots: dict[int, Array] = {}
    free: defaultdict[np.dtype, list[Array]] = defaultdict(list)

    def take(key: int, dtype: np.dtype) -> None:
        slots[key] = free[dtype].pop() if free[dtype] else scratch(shape, dtype)

    for index, (function, inputs, out) in enumerate(instructions):
        if function is WHERE:
            take(id(inputs), out.dtype)
            free[out.dtype].append(slots[id(inputs)])
        for key in {id(operand): None for operand in inputs if isinstance(operand, Temporary)}:
            free[slots[key].dtype] += [slots[key]] * (last_use[key] == index)
        if isinstance(out, Temporary) and id(out) not in slots:
            take(id(out), out.dtype)
    return slots


def _elementwise(function: Any, inputs: list[Array], out: Array, spare: Array) -> Iterator[Call]:
    if function is WHERE:  # np.where is ten times as slow as a ufunc. On the bits, b ^ (a ^ b) · condition is exact.
        condition, (a, b, spare, out) = inputs[0], (x.view(f"i{out.itemsize}") for x in (*inputs[1:], spare, out))
        yield partial(np.bitwise_xor, a, b, spare)
        yield partial(np.multiply, spare, condition, spare)
        yield partial(np.bitwise_xor, spare, b, out)
    elif function is not COPY:
        yield partial(function, *inputs, out=out)
    elif out.ndim == 4 and 1 < out.shape[3] <= 4 and inputs[0].shape == out.shape and not inputs[0][0].flags.forc:
        for channel in range(out.shape[3]):  # NumPy is slow on such short runs
            yield partial(np.copyto, out[..., channel], inputs[0][..., channel], "unsafe")
    else:
        yield partial(np.copyto, out, inputs[0], "unsafe")


def _column_sums(block: Array, out: Array) -> Call:
    """A product with ones is faster than `sum`."""
    return partial(np.matmul, np.ones(block.size // out.size, out.dtype), block.reshape(-1, out.size), out)
