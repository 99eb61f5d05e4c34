"""A stretch as the source of one CUDA kernel. Sizes and scalars are arguments, so equal formulas share a kernel."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from scratchnet.backend.device import COPY, SUM, WHERE, Array, Shape, Stretch, Temporary

C_TYPES = {"bool": "bool", "float32": "float", "float64": "double"} | {
    f"{u}int{bits}": f"{'unsigned' if u else 'signed'} {name}"
    for u in ("u", "")
    for bits, name in ((8, "char"), (16, "short"), (32, "int"), (64, "long long"))
}
OPERATORS = """add + subtract - multiply * divide / greater > greater_equal >= less < less_equal <= equal ==
    not_equal != logical_and && logical_or || bitwise_and & bitwise_or | bitwise_xor ^ right_shift >>""".split()  # noqa: SIM905
FORMULAS = {
    getattr(np, name): f"{{0}} {sign} {{1}}" for name, sign in zip(OPERATORS[::2], OPERATORS[1::2], strict=True)
}
FORMULAS |= {
    COPY: "{0}",
    WHERE: "{0} ? {1} : {2}",
    np.negative: "-{0}",
    np.logical_not: "!{0}",
    np.maximum: "{0} > {1} || {0} != {0} ? {0} : {1}",  # NaN must spread
    np.minimum: "{0} < {1} || {0} != {0} ? {0} : {1}",
}
OF_FLOATS = {
    getattr(np, name): f"{name}({{0}})"
    for name in ("sqrt", "exp", "expm1", "log", "log1p", "tanh", "sinh", "cosh", "sin", "cos", "floor", "ceil")
} | {np.absolute: "fabs({0})", np.power: "pow({0}, {1})", np.sign: "{0} > 0 ? 1 : {0} < 0 ? -1 : {0}"}


THREADS = 256  # in a block
# There are no atomics, so the order and the rounding never vary.
SUM_OF_BLOCK = f"""__shared__ {{1}} partial{{0}}[{THREADS}];
partial{{0}}[threadIdx.y * blockDim.x + threadIdx.x] = sum{{0}};
__syncthreads();
for (unsigned y = 1; threadIdx.y == 0 && y < blockDim.y; y++) sum{{0}} += partial{{0}}[y * blockDim.x + threadIdx.x];
if (threadIdx.y == 0 && column < columns) sums{{0}}[blockIdx.y * columns + column] = sum{{0}};"""


class Kernel(NamedTuple):
    """Its first parameters are the columns of threads and, for each sum, an array with a row for each blockIdx.y."""

    parameters: str
    body: str
    arguments: list[Any]  # the others
    sums: list[Array]  # where each sum belongs


def has_formula(function: Any, dtypes: Sequence[np.dtype]) -> bool:
    known = function in FORMULAS or (function in OF_FLOATS and dtypes[0].kind == "f")
    return known and all(dtype.name in C_TYPES for dtype in dtypes)


def kernel_of(stretch: Stretch) -> Kernel:
    """The places form rows of `columns`. A thread keeps to one column, and keeps every value in a register."""
    size, sums = math.prod(stretch.shape), [out for function, _, out in stretch.instructions if function is SUM]
    operands = (
        operand for f, inputs, out in stretch.instructions for operand in [*inputs, out][: 1 if f is SUM else None]
    )
    arrays = {id(operand): operand for operand in operands if not isinstance(operand, Temporary | np.generic)}
    sizes, steps = _merged_axes(stretch.shape, list(arrays.values()))
    parameters = ["int columns", *(f"{C_TYPES[out.dtype.name]}* sums{n}" for n, out in enumerate(sums))]
    arguments: list[Any] = []

    def argument(value: Any) -> str:
        parameters.append(f"{C_TYPES[value.dtype.name]}{'*' * (not isinstance(value, np.generic))} a{len(arguments)}")
        arguments.append(value)
        return f"a{len(arguments) - 1}"

    index = np.uint32 if size < 2**32 else np.uint64  # 32 bits divide much faster
    lines = [f"{C_TYPES[np.dtype(index).name]} i0 = i;"] if sizes else []
    for axis in range(len(sizes) - 1, 0, -1):
        length = argument(index(sizes[axis]))
        lines.append(f"const auto i{axis} = i0 % {length}; i0 /= {length};")
    offsets = {
        each: " + ".join(f"i{axis} * {argument(np.int64(step))}" for axis, step in enumerate(each) if step) or "0"
        for each in dict.fromkeys(steps)
    }
    places = {
        key: f"{argument(array)}[{offsets[each]}]" for (key, array), each in zip(arrays.items(), steps, strict=True)
    }
    registers: dict[int, str] = {}

    def assign(operand: Any, formula: str) -> None:
        registers[id(operand)] = f"v{len(lines)}"
        lines.append(f"const {C_TYPES[operand.dtype.name]} v{len(lines)} = {formula};")

    for function, inputs, out in stretch.instructions:
        for operand in (operand for operand in inputs if id(operand) not in registers):
            assign(operand, places.get(id(operand)) or argument(operand))
        values = [registers[id(operand)] for operand in inputs]
        if function is SUM:
            lines.append(f"sum{next(n for n, each in enumerate(sums) if each is out)} += {values[0]};")
            continue
        if isinstance(function, np.ufunc):  # NumPy's rules of promotion are not C's
            dtypes = function.resolve_dtypes((*(operand.dtype for operand in inputs), None))
            values = [f"(({C_TYPES[dtype.name]}){value})" for dtype, value in zip(dtypes, values, strict=False)]
        assign(out, (FORMULAS.get(function) or OF_FLOATS[function]).format(*values))
    written = dict.fromkeys(id(out) for _, _, out in stretch.instructions if id(out) in places)
    lines += [f"{places[key]} = {registers[key]};" for key in written]
    body = [
        "const int column = blockIdx.x * blockDim.x + threadIdx.x;",
        "const long long row = blockIdx.y * blockDim.y + threadIdx.y, rows = gridDim.y * blockDim.y;",
        *(f"{C_TYPES[out.dtype.name]} sum{n} = 0;" for n, out in enumerate(sums)),
        f"const long long size = column < columns ? {argument(np.int64(size))} : 0;",
        "for (long long i = row * columns + column; i < size; i += rows * columns) {",
        *(f"    {line}" for line in lines),
        "}",
        *(line for n, out in enumerate(sums) for line in SUM_OF_BLOCK.format(n, C_TYPES[out.dtype.name]).splitlines()),
    ]
    return Kernel(", ".join(parameters), "".join(f"    {line}\n" for line in body), arguments, sums)


def _merged_axes(shape: Shape, arrays: list[Array]) -> tuple[list[int], list[Shape]]:
    """The sizes of the fewest axes that can index all the arrays, and each array's steps along them."""
    sizes: list[int] = []
    columns: list[list[int]] = []
    for axis in (axis for axis in range(-len(shape), 0) if shape[axis] > 1):
        steps = [a.strides[axis] // a.itemsize if -axis <= a.ndim and a.shape[axis] > 1 else 0 for a in arrays]
        if sizes and columns[-1] == [step * shape[axis] for step in steps]:
            sizes[-1], columns[-1] = sizes[-1] * shape[axis], steps
        else:
            sizes.append(shape[axis])
            columns.append(steps)
    return sizes, [tuple(column[n] for column in columns) for n in range(len(arrays))]
