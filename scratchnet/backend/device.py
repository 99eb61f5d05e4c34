"""What a device must provide, and the work that the engine hands it."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Array: TypeAlias = Any  # a NumPy or a CuPy array; the two share no base class
Shape: TypeAlias = tuple[int, ...]
Call: TypeAlias = Callable[[], object]
Product: TypeAlias = tuple[Array, Array, Array]  # (a, b, out), for out = a @ b

COPY, WHERE, SUM = "copy", "where", "sum"  # an instruction's function, if not a ufunc


@dataclass(frozen=True, eq=False)
class Temporary:
    """A result that is used only inside its stretch, and so need never reach memory."""

    dtype: np.dtype


class Instruction(NamedTuple):
    """out = function(*inputs), value by value. SUM adds up all axes but the last."""

    function: Any
    inputs: list[Any]  # arrays that broadcast to the stretch's shape, NumPy scalars and temporaries
    out: Any


class Stretch(NamedTuple):
    """Instructions over one shape, in which no value depends on another place's. So any order of places will do."""

    shape: Shape
    instructions: list[Instruction]


Work: TypeAlias = Stretch | list[Product] | Call


class Costs(NamedTuple):
    """For choosing how to convolve, in the time of one multiply-add inside a large float32 product."""

    direct: float  # a multiply-add of im2col's products
    copy: float  # to gather one value of a patch, multiply it twice and scatter its gradient
    move: float  # to read or write one value in a transform
    region: float  # the calls for one region of a transform
    column: float  # and for one column of its points
    remakes: bool  # whether backward gathers or transforms its inputs again, which spares the cache


class Device(ABC):
    """Each instance has its own working memory, so each worker gets an instance."""

    name: str
    xp: Any  # the array module: numpy or cupy
    most_workers: int
    costs: Costs
    cache_bytes: int  # what should stay in the cache from one product to the next
    inference_values: int  # in a worker's widest activation, when the batch size is ours to choose
    window_kernels: Any = None  # its own im2col and col2im, if it has them

    sharers = 1  # workers that will divide each piece of the work that is being traced

    to_host = staticmethod(lambda array: to_host(array))

    def __init__(self) -> None:
        self._arena: Array = ()

    @abstractmethod
    def view(self, memory: Array, offset: int, shape: Shape, strides: Shape | None, dtype: np.dtype) -> Array:
        """An array over part of another. The offset and strides are in bytes."""

    @abstractmethod
    def calls(self, work: Sequence[Work]) -> list[Call]:
        """Calls that do the work, as often as they are made."""

    def allocate(self, size: int) -> Array:
        return self.xp.empty(size, dtype=np.uint8)

    def arena(self, size: int) -> Array:
        """At least this many bytes of working memory, which its programs share."""
        if len(self._arena) < size:
            self._arena = self.allocate(size)
        return self._arena

    def can_fuse(self, function: Any, dtypes: Sequence[np.dtype]) -> bool:
        return True

    def repeating(self, run: Call, obstacle: str | None, state: Sequence[Array]) -> Call:
        """Call `run`, which changes `state`, and return the fastest way to call it again.

        An `obstacle` says what in it is more than calls to this device.
        """
        run()
        return run

    def has_room_for(self, size: int) -> bool:
        """Whether a data set of this many bytes may stay on the device."""
        return True

    def flush_subnormals(self, array: Array) -> None:
        """Where arithmetic on them is slow, replace the values that are about to become subnormal by zero."""
        return

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()  # a copied or pickled model gets fresh devices


def module_of(array: Array) -> Any:
    """NumPy or CuPy."""
    cupy = sys.modules.get("cupy")
    return cupy if cupy and isinstance(array, cupy.ndarray) else np


def to_host(array: Array) -> np.ndarray:
    """A NumPy copy. On a GPU this waits for all queued work."""
    return np.array(array) if module_of(array) is np else module_of(array).asnumpy(array)


def on_host(change: Callable[[np.ndarray], None], array: Array) -> None:
    """Let a function of NumPy arrays change `array` in place."""
    change(values := to_host(array))
    array[...] = module_of(array).asarray(values)


def ceil_div(count: int, size: int) -> int:
    """How many runs of `size` it takes to cover `count`."""
    return (count + size - 1) // size


def even_runs(count: int, longest: int) -> list[slice]:
    """The fewest runs of at most `longest`, but at least one item, that cover `count` items."""
    runs = ceil_div(count, max(1, longest))
    return [slice(count * run // runs, count * (run + 1) // runs) for run in range(runs)]
