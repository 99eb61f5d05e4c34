"""Who plays a program: how many workers, how they divide it, and whether they are threads or processes."""

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from math import isqrt
from typing import Any

from scratchnet.backend import Device, get_device
from scratchnet.backend.cluster import Cluster
from scratchnet.backend.cpu.division import divided
from scratchnet.backend.cpu.processes import Team
from scratchnet.backend.device import Call
from scratchnet.backend.workers import Meeting, Shard, Workers, play, share
from scratchnet.engine.program import Program

THREAD_VALUES = 100_000  # activations that take as long as one more worker holds up the others
VALUES_PER_WEIGHT = 1  # a worker needs this many activations for each weight, or repeats too much of the others' work
VALUES_PER_COPY = 8  # and a step needs this many for each value that must be copied to the processes
PROCESS_SECONDS = 4.0  # of work done or ahead, which repay starting processes
MOST_ADOPTED = 16  # programs; their shared memory lasts as long as the team


class Crew:
    def __init__(self, device: Device) -> None:
        self.threads, self._device_name = Workers(), device.name
        self.team: Team | None = None
        self.steps_ahead = 0
        self._devices: list[Device] = []  # each has its own working memory
        self._meetings: dict[int, Meeting] = {}
        self._stage, self._seconds, self._moved = "threads", 0.0, list[tuple[dict, Any, Any, Any]]()

    def shards(self, rows: int, cluster: Cluster, cores: int, values: int, weights: int) -> tuple[list[Shard], int]:
        """The shards of a batch with this many activations in each row, and the number of workers.

        Arithmetic divides among n workers but their waiting adds up, so the best n is a root.
        """
        own = share(range(rows), cluster.rank, cluster.size)
        workers = max(1, min(cores, isqrt(int(len(own) * values / THREAD_VALUES))))
        count = workers if len(own) // workers * values > VALUES_PER_WEIGHT * weights else 1
        self._devices += [get_device(self._device_name) for _ in range(workers - len(self._devices))]
        self._devices[0].sharers = workers // count
        meeting = self._meetings.setdefault(count, Meeting(count))
        return [Shard(self._devices[n], share(own, n, count), rows, n, meeting, cluster) for n in range(count)], workers

    def player(self, program: Program, workers: int, values: int, stays_here: bool) -> Call:
        """A call that plays the program, which computes this many activations."""
        meeting, devices = self._meetings.setdefault(workers, Meeting(workers)), self._devices[:workers]
        if len(program.work) < workers:
            tapes = divided(program.work[0], devices, meeting)
        else:
            tapes = [device.calls(work) for device, work in zip(devices, program.work, strict=True)]
        if (team := self.team) and 1 < workers <= team.size and team.ready and not stays_here:
            copied = sum(array.size for array in program.read if team.lacks(array))
            if copied * VALUES_PER_COPY < values and team.programs < MOST_ADOPTED:
                return team.adopt(tapes, program.read, program.written)
        return partial(self.threads.run, [partial(play, tape) for tape in tapes], meeting)

    def wants_change(self, seconds: float, workers: int) -> bool:
        """Count a step that several threads played. True once, when processes are ready to take over from them."""
        self._seconds += seconds
        if self._stage == "threads" and max(self._seconds, self.steps_ahead * seconds) > PROCESS_SECONDS:
            self._stage = "starting"
            with suppress(OSError):
                self.team = Team(workers)
        if self._stage == "starting" and self.team and self.team.ready:
            self.threads.stop()  # each holds on to its last task
            self._stage, self._devices, self._meetings = "processes", [], {}  # they have working memory of their own
            return True
        return False

    def share_out(self, places: Iterable[tuple[dict, Any]]) -> None:
        """Until `disband`, these entries of dicts are arrays in the team's memory."""
        for holder, key in places if self.team else ():
            self._moved.append((holder, key, holder[key], self.team.shared(holder[key])))  # type: ignore[union-attr]
            holder[key] = self._moved[-1][-1]

    def disband(self) -> None:
        """End the processes. Arrays that were shared out are the same objects as before, with the present values."""
        if self.team:
            self.team.end()
        for holder, key, original, shared in self._moved:
            if holder.get(key) is shared:
                original[...], holder[key] = shared, original
        self.team, self._stage, self._seconds, self._moved = None, "threads", 0.0, []

    @property
    def has_weights(self) -> bool:
        return bool(self._moved)

    @property
    def is_inherited(self) -> bool:
        """By a fork, which must not talk to its parent's workers."""
        return self.team is not None and self.team.owner != os.getpid()
