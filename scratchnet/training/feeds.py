"""Where an epoch's batches come from: arrays, or the caller's own iterable."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sized
from itertools import islice
from typing import Any

import numpy as np

from scratchnet.backend import Device, ceil_div
from scratchnet.engine import Batch, Examples


class ArrayFeed:
    """The data moves to the device once, and batches are gathered there. If it is too large, they come one by one."""

    def __init__(self, examples: Examples, batch_size: int, device: Device, steps: int | None = None) -> None:
        fits = device.has_room_for(sum(array.nbytes for array in examples if array is not None))
        self._host, self._resident = examples, examples.to(device) if fits else None
        self.batch_size, self._device = batch_size, device
        available = ceil_div(len(examples.x), batch_size)
        self.steps = min(steps or available, available)

    def epoch(self, number: int = 0, shuffle: np.random.Generator | None = None) -> Iterator[Batch]:
        """Unshuffled, it goes on where epoch `number` − 1 stopped."""
        rows = len(self._host.x)
        order, first = (np.arange(rows), number * self.steps) if shuffle is None else (shuffle.permutation(rows), 0)
        starts = np.roll(np.arange(0, rows, self.batch_size), -first)[: self.steps].tolist()
        parts = [slice(start, start + self.batch_size) for start in starts]
        if self._resident is None:
            return (Batch(Batch(self._host, order).take(part)) for part in parts)
        order = self._device.xp.asarray(order)
        return (Batch(self._resident, order[part]) for part in parts)

    def fingerprint(self) -> str | None:
        return _digest([self._host])


class IterableFeed:
    """(x, y) batches in the order given. With `steps`, an epoch goes on where the last one stopped."""

    batch_size = None

    def __init__(self, source: Iterable[Any], check: Callable[..., Examples], steps: int | None) -> None:
        self._source, self._check = source, check
        self.steps = steps or (len(source) if isinstance(source, Sized) else None)
        self._stream: Iterator[Any] | None = None

    def epoch(self, number: int = 0, shuffle: np.random.Generator | None = None) -> Iterator[Batch]:
        if self.steps and (self._stream is None or (number == 0 and isinstance(self._source, Sized))):
            self._stream = _repeating(self._source, number * self.steps)
        count = 0
        for item in islice(self._stream or self._source, self.steps):
            count += 1
            yield Batch(self._examples(item))
        if count == 0:
            raise ValueError("The batches ran out. Pass a list, or a generator that repeats with steps_per_epoch.")
        if hasattr(self._source, "on_epoch_end"):
            self._source.on_epoch_end()

    def fingerprint(self) -> str | None:
        """None for a source that reading might use up, or that may give other values each time."""
        return _digest(map(self._examples, self._source)) if isinstance(self._source, list | tuple) else None

    def _examples(self, item: Any) -> Examples:
        if not isinstance(item, tuple | list) or len(item) != 2:
            raise ValueError(f"Without y, x must yield (x, y) batches; got {type(item).__name__}.")
        return self._check(*item)


def _repeating(source: Iterable[Any], done: int) -> Iterator[Any]:
    """Pass after pass, until one is empty. If the source has a length, it starts as if `done` items had been taken."""
    length = len(source) if isinstance(source, Sized) else None
    skip = done % length if length else 0
    while True:
        count = 0
        for item in islice(source, skip, length):
            count += 1
            yield item
        if count == 0:
            return
        skip = 0


def _digest(parts: Iterable[Examples]) -> str:
    digest = hashlib.sha256()
    for array in (array for examples in parts for array in examples if array is not None):
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


Feed = ArrayFeed | IterableFeed
