"""Threads that each take some rows of a batch through the whole model.

NumPy releases the interpreter lock while it computes, so threads do run side by side.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any

import numpy as np

from scratchnet.backend.cluster import ALONE, Cluster
from scratchnet.backend.device import Array, Device


class Meeting:
    """Where the workers of one batch show each other their parts."""

    def __init__(self, size: int) -> None:
        self.barrier = threading.Barrier(size)
        self.shown: list[list[Any]] = [[] for _ in range(size)]  # by worker, then in turn


@dataclass(frozen=True)
class Shard:
    """One worker's rows of a batch."""

    device: Device
    rows: range
    batch_size: int
    rank: int = 0
    meeting: Meeting | None = None  # with the other threads of this process
    cluster: Cluster = ALONE

    @property
    def slice(self) -> slice:
        return slice(self.rows.start, self.rows.stop)

    @property
    def threads(self) -> int:
        return self.meeting.barrier.parties if self.meeting else 1

    def gather(self, part: Any) -> list[Any]:
        """The part of every thread of this process, in order. It waits for them all."""
        if self.meeting is None:
            return [part]
        shown = self.meeting.shown
        shown[self.rank].append(part)
        self.device.call(self.meeting.barrier.wait)
        return [parts[len(shown[self.rank]) - 1] for parts in shown]

    def sum(self, part: Array) -> Array:
        """Over the threads, and then over the cluster's processes."""
        first, *others = self.gather(part)
        total = sum(others, first)  # in a fixed order, so rounding is repeatable
        if self.cluster.size == 1:
            return total
        if self.rank == 0:
            total = total if others else total + 0  # a copy
            self.device.on_host(self.cluster.add_up, total)
        return self.gather(total)[0]


def share(rows: range, rank: int, count: int) -> range:
    """The `rank`-th of `count` nearly equal runs."""
    return rows[len(rows) * rank // count : len(rows) * (rank + 1) // count]


def split(devices: Sequence[Device], rows: range, batch_size: int, cluster: Cluster) -> list[Shard]:
    """A shard of this process's rows for each device."""
    meeting = Meeting(len(devices)) if len(devices) > 1 else None
    return [
        Shard(device, share(rows, rank, len(devices)), batch_size, rank, meeting, cluster)
        for rank, device in enumerate(devices)
    ]


class Workers(ThreadPoolExecutor):
    """The calling thread is the first worker. The others start at first use."""

    def __init__(self, count: int) -> None:
        super().__init__(max(1, count - 1), "scratchnet")

    def run(self, task: Callable[[Shard], object], shards: Sequence[Shard]) -> None:
        errors, meeting = [], shards[0].meeting

        def work(shard: Shard) -> None:
            try:
                with np.errstate(all="ignore"):  # an overflow is reported once, as a loss that is not finite
                    task(shard)
            except BaseException as error:
                fail(error)

        def fail(error: BaseException) -> None:
            errors.append(error)  # before the others learn of it, so the first error is the cause
            if meeting:
                meeting.barrier.abort()

        try:
            others = [self.submit(work, shard) for shard in shards[1:]]
            work(shards[0])
            if others:
                wait(others)
        except BaseException as error:  # Ctrl-C between the lines above
            fail(error)
        if errors:
            raise errors[0]
