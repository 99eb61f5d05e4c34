"""Threads that each take some rows of a batch through the whole model.

NumPy releases the interpreter lock while it computes, so threads do run side by side.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from scratchnet.backend.device import Array, Device

Result = TypeVar("Result")


class Meeting:
    """Where the workers of one batch add up their parts."""

    def __init__(self, size: int) -> None:
        self.barrier = threading.Barrier(size, action=self._add)
        self._parts: list[Array] = [None] * size

    def _add(self) -> None:
        self._total = sum(self._parts[1:], self._parts[0])  # in a fixed order, so rounding is repeatable

    def sum(self, rank: int, part: Array) -> Array:
        self._parts[rank] = part
        self.barrier.wait()
        return self._total


@dataclass(frozen=True)
class Shard:
    """One worker's rows of a batch."""

    device: Device
    rows: range
    batch_size: int
    rank: int = 0
    meeting: Meeting | None = None

    @classmethod
    def whole(cls, device: Device, batch_size: int) -> "Shard":
        return cls(device, range(batch_size), batch_size)

    @property
    def slice(self) -> slice:
        return slice(self.rows.start, self.rows.stop)

    @property
    def worker_count(self) -> int:
        return self.meeting.barrier.parties if self.meeting else 1

    def sum(self, part: Array) -> Array:
        return self.meeting.sum(self.rank, part) if self.meeting else part


class Workers:
    """One worker for each of `devices`; the calling thread is the first. Close it when done."""

    def __init__(self, devices: Sequence[Device]) -> None:
        self._devices = devices
        self._threads = ThreadPoolExecutor(max(1, len(devices) - 1), "scratchnet")  # they start at first use

    def __len__(self) -> int:
        return len(self._devices)

    def close(self) -> None:
        self._threads.shutdown()

    def run(self, task: Callable[[Shard], Result], rows: int, fewest_rows: int = 1) -> list[Result]:
        """Split `rows` into shards of at least `fewest_rows`, and return each shard's result in order."""
        count = max(1, min(len(self._devices), rows // fewest_rows))
        if count == 1:
            return [_quietly(task, Shard.whole(self._devices[0], rows))]
        meeting, errors = Meeting(count), []
        results: dict[int, Result] = {}

        def work(rank: int) -> None:
            own = range(rows * rank // count, rows * (rank + 1) // count)
            try:
                results[rank] = _quietly(task, Shard(self._devices[rank], own, rows, rank, meeting))
            except BaseException as error:
                errors.append(error)  # before the others learn of it, so the first error is the cause
                meeting.barrier.abort()

        try:
            others = [self._threads.submit(work, rank) for rank in range(1, count)]
            work(0)
            wait(others)
        except BaseException:  # Ctrl-C between the lines above
            meeting.barrier.abort()
            raise
        if errors:
            raise errors[0]
        return [results[rank] for rank in range(count)]


def _quietly(task: Callable[[Shard], Result], shard: Shard) -> Result:
    with np.errstate(all="ignore"):  # an overflow is reported once, as a loss that is not finite
        return task(shard)
