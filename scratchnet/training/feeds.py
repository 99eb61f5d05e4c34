"""Where an epoch's batches come from: arrays, or the caller's own iterable."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sized
from itertools import islice
from typing import Any

import numpy as np

from scratchnet.backend import Device
from scratchnet.training.examples import Batch, Examples


class ArrayFeed:
    """The data moves to the device once, and batches are gathered there. If it is too large, they come one by one."""

    def __init__(self, examples: Examples, batch_size: int, device: Device, steps: int | None = None) -> None:
        fits = device.has_room_for(sum(array.nbytes for array in examples if array is not None))
        self._host, self._resident = examples, examples.to(device) if fits else None
        self.batch_size, self._device = batch_size, device
        available = -(-len(examples.x) // batch_size)
        self.steps: int | None = min(steps or available, available)

    def epoch(self, shuffle: np.random.Generator | None = None) -> Iterator[Batch]:
        rows = len(self._host.x)
        order = np.arange(rows) if shuffle is None else shuffle.permutation(rows)
        parts = [slice(start, start + self.batch_size) for start in range(0, rows, self.batch_size)[: self.steps]]
        if self._resident is None:
            return (Batch(Batch(self._host, order).take(part)) for part in parts)
        order = self._device.xp.asarray(order)
        return (Batch(self._resident, order[part]) for part in parts)

    def fingerprint(self) -> str | None:
        digest = hashlib.sha256()
        for array in self._host:
            if array is not None:
                digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()


class IterableFeed:
    """(x, y) batches in the order given. With `steps`, an epoch goes on where the last one stopped."""

    batch_size = None

    def __init__(self, source: Iterable[Any], check: Callable[..., Examples], steps: int | None) -> None:
        self._source, self._check = source, check
        self.steps = steps or (len(source) if isinstance(source, Sized) else None)
        self._stream = self._repeating() if self.steps else None

    def epoch(self, shuffle: np.random.Generator | None = None) -> Iterator[Batch]:
        count = 0
        for item in islice(self._stream or self._source, self.steps):
            if not isinstance(item, tuple | list) or len(item) != 2:
                raise ValueError(f"Without y, x must yield (x, y) batches; got {type(item).__name__}.")
            count += 1
            yield Batch(self._check(*item))
        if count == 0:
            raise ValueError("The batches ran out. Pass a list, or a generator that repeats with steps_per_epoch.")

    def fingerprint(self) -> str | None:
        return None  # reading it would use it up

    def _repeating(self) -> Iterator[Any]:
        while True:
            count = 0
            for item in islice(self._source, len(self._source) if isinstance(self._source, Sized) else None):
                count += 1
                yield item
            if count == 0:
                return


Feed = ArrayFeed | IterableFeed
