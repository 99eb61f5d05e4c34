"""Inputs and targets, and batches of them on a device."""

from collections.abc import Hashable
from typing import NamedTuple

from scratchnet.backend import Array, Device


class Examples(NamedTuple):
    """Arrays with one row for each sample. Inputs keep their own dtype until a batch is taken."""

    x: Array
    y: Array = None
    weight: Array = None

    def to(self, device: Device) -> "Examples":
        return Examples(*(None if array is None else device.xp.asarray(array, order="C") for array in self))


class Batch(NamedTuple):
    """Either `rows` of examples that stay on the device, or with no `rows` all of some examples on the host."""

    examples: Examples
    rows: Array = None

    @property
    def size(self) -> int:
        return len(self.examples.x if self.rows is None else self.rows)

    @property
    def form(self) -> Hashable:
        """Batches of one form can overwrite each other."""
        if self.rows is None:
            return tuple(None if array is None else (array.shape, array.dtype) for array in self.examples)
        return self.size, *map(id, self.examples)

    def take(self, part: slice) -> Examples:
        if self.rows is None:
            return Examples(*(None if array is None else array[part] for array in self.examples))
        return Examples(*(None if array is None else array.take(self.rows[part], axis=0) for array in self.examples))

    def own_copy(self, device: Device) -> "Batch":
        if self.rows is None:
            return Batch(Examples(*(None if array is None else array.copy() for array in self.examples)).to(device))
        return Batch(self.examples, self.rows.copy())

    def overwrite(self, other: "Batch", device: Device) -> None:
        if self.rows is not None:
            self.rows[...] = other.rows
            return
        for own, new in zip(self.examples, other.examples, strict=True):
            if own is not None:
                own[...] = device.xp.asarray(new)
