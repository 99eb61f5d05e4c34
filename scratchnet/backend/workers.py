"""Threads that each take some rows of a batch through the whole model.

NumPy releases the interpreter lock while it computes, so threads do run side by side. They wait only on SimpleQueue,
which is written in C: a Ctrl-C inside one of `threading`'s Python classes can leave its lock held for ever.
"""

import _thread
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from queue import SimpleQueue
from typing import Any

import numpy as np

from scratchnet.backend.cluster import ALONE, Cluster
from scratchnet.backend.device import Array, Call, Device, Shape, on_host

BUFFER_VALUES = 1024  # NumPy copies an operand whose rows are shorter than its buffer


class Meeting:
    """Where the workers of one batch wait for each other, and show each other their parts."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.shown: list[Any] = [None] * size
        self.tables: dict[Any, Array] = {}  # for traced steps: arrays with a row for each worker
        self.open()

    def open(self) -> None:
        """Before each step, so that nothing is left of one that failed."""
        self._arrivals: list[SimpleQueue[bool]] = [SimpleQueue() for _ in range(self.size)]

    def wait(self, rank: int) -> None:
        others = self._arrivals[:rank] + self._arrivals[rank + 1 :]
        for queue in others:
            queue.put(True)
        for _ in others:
            if not self._arrivals[rank].get():
                raise RuntimeError("another worker has failed")

    def abort(self) -> None:
        for queue in self._arrivals:
            queue.put(False)


@dataclass
class Shard:
    """One worker's rows of a batch."""

    device: Device
    rows: range
    batch_size: int
    rank: int = 0
    meeting: Meeting = field(default_factory=lambda: Meeting(1))  # with the other threads of this process
    cluster: Cluster = ALONE

    @property
    def xp(self) -> Any:
        return self.device.xp

    def stand_in(self, value: Any) -> Any:
        """What this worker computes with in place of a layer, loss, optimizer or array. Unless traced, itself."""
        return value

    def gather(self, parts: list[Array]) -> list[list[Array]]:
        """The parts of every thread of this process, in order. It waits for them all."""
        if self.meeting.size == 1:
            return [parts]
        self.meeting.shown[self.rank] = parts
        self.meeting.wait(self.rank)
        gathered = list(self.meeting.shown)
        self.meeting.wait(self.rank)
        return gathered

    def sum(self, part: Array) -> Array:
        """Over the threads, and then over the cluster's processes."""
        first, *others = (parts[0] for parts in self.gather([part]))
        total = sum(others, first)  # in a fixed order, so rounding is repeatable
        if self.cluster.size == 1:
            return total
        total = total.copy()
        if self.rank == 0:
            self.add_across_processes(total)
        return self.gather([total])[0][0]

    def divide(self, update: Callable[[], None], shape: Shape) -> None:
        """Have the workers make one weight's update between them. Unless traced, there is only one."""
        update()

    def add_across_processes(self, array: Array) -> None:
        on_host(self.cluster.add_up, array)


def share(rows: range, rank: int, count: int) -> range:
    """The `rank`-th of `count` nearly equal runs."""
    return rows[len(rows) * rank // count : len(rows) * (rank + 1) // count]


def play(calls: Sequence[Call]) -> None:
    with np.errstate(all="ignore"):  # an overflow is reported once, as a loss that is not finite
        np.setbufsize(BUFFER_VALUES)
        for call in calls:
            call()


class Workers:
    """The calling thread is the first worker. The others start at first use, and end with `stop`."""

    def __init__(self) -> None:
        self._inboxes: list[SimpleQueue[tuple[Call | None, SimpleQueue[None]]]] = []

    def run(self, tasks: Sequence[Call], meeting: Meeting) -> None:
        if len(tasks) == 1:
            tasks[0]()
            return
        errors: list[BaseException] = []

        def work(task: Call) -> None:
            try:
                task()
            except BaseException as error:
                errors.append(error)  # before the others learn of it, so the first error is the cause
                meeting.abort()

        done: SimpleQueue[None] = SimpleQueue()
        try:
            meeting.open()
            while len(self._inboxes) < len(tasks) - 1:
                _thread.start_new_thread(_serve, (inbox := SimpleQueue(),))  # type: ignore[var-annotated]
                self._inboxes.append(inbox)
            for inbox, task in zip(self._inboxes, tasks[1:], strict=False):
                inbox.put((partial(work, task), done))
            work(tasks[0])
            for _ in tasks[1:]:
                done.get()
        except BaseException:  # Ctrl-C, outside `work`
            meeting.abort()
            self.stop()
            raise
        if errors:
            raise errors[0]

    def stop(self) -> None:
        """Wait until the threads have finished whatever they were given."""
        done: SimpleQueue[None] = SimpleQueue()
        while self._inboxes:
            self._inboxes.pop().put((None, done))
            done.get()


def _serve(inbox: SimpleQueue[tuple[Call | None, SimpleQueue[None]]]) -> None:
    while True:
        task, done = inbox.get()
        if task:
            task()
        done.put(None)
        if task is None:
            return
