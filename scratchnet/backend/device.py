"""What a device must provide."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any  # a NumPy or a CuPy array; the two share no base class
Shape: TypeAlias = tuple[int, ...]
Product: TypeAlias = tuple[Array, Array, Array]  # (a, b, out), for out = a @ b


class Device(ABC):
    name: str
    xp: Any  # the array module: numpy or cupy
    block_bytes: int  # long computations go block by block, so that their temporaries stay in the cache
    inference_values: int  # in a worker's widest activation, when the batch size is ours to choose
    twins: Mapping[str, Callable[..., Any]]  # its own versions of `@twinned` functions

    @abstractmethod
    def empty(self, shape: Shape, dtype: np.dtype) -> Array:
        """An uninitialised array, in recycled memory."""

    @abstractmethod
    def matmul(self, a: Array, b: Array, out: Array) -> None:
        """out = a @ b."""

    @abstractmethod
    def to_host(self, array: Array) -> np.ndarray:
        """A NumPy copy. On a GPU this waits for all queued work."""

    def has_room_for(self, size: int) -> bool:
        """Whether a data set of this many bytes may stay on the device."""
        return True

    def pipeline(self, products: Sequence[Product]) -> None:
        """Stacked products that feed each other. A device may take each index of the stack through all of them."""
        for product in products:
            self.matmul(*product)

    def passing(self, shape: Shape, dtype: np.dtype, one_at_a_time: bool, spaced: bool) -> Array:
        """A (q, p, rows, columns) array inside a pipeline. Its q may share memory, and its p may have gaps."""
        return self.empty(shape, dtype)

    def call(self, function: Callable[[], object]) -> None:
        """Make a call that is part of the step though it computes nothing, such as waiting for other workers."""
        function()

    def on_host(self, change: Callable[[np.ndarray], None], array: Array) -> None:
        """Let a function of NumPy arrays change `array` in place."""
        values = self.to_host(array)
        change(values)
        array[...] = self.xp.asarray(values)

    def choose_card(self, index: int) -> None:
        """Where a machine has several such devices, have this thread use the one for its `index`-th process."""
        return

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()  # a copied or pickled model gets fresh devices

    def blocks(self, count: int, item_bytes: int) -> list[slice]:
        """Cut `count` items into runs of about `block_bytes`."""
        length = max(1, self.block_bytes // max(1, item_bytes))
        return [slice(start, min(start + length, count)) for start in range(0, count, length)]
