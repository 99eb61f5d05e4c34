"""Running a step once, and getting a faster way to run it again."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

import numpy as np

from scratchnet.backend import tape
from scratchnet.backend.cpu import Cpu
from scratchnet.backend.device import Array, Shape
from scratchnet.backend.workers import Shard, Workers

Replay = Callable[[Workers], None]


class Job(Protocol):
    """Work whose calls depend only on shapes and settings. All that changes between runs is inside its arrays."""

    def arrays(self) -> list[Array]: ...

    def run(self, shard: Shard) -> None: ...


def run_and_record(job: Job, shards: Sequence[Shard], workers: Workers) -> Replay:
    stand_ins: dict[int, Any] = {id(array): tape.Taped(array) for array in job.arrays()}
    shadow = copy.deepcopy(job, stand_ins)  # the same layers around the same memory; the caller's stay untouched
    tapes: list[list[tape.Call]] = [[] for _ in shards]

    def record(shard: Shard) -> None:
        assert isinstance(shard.device, Cpu)
        tape.recorder.calls, tape.recorder.pool = tapes[shard.rank], shard.device.pool
        try:
            shadow.run(replace(shard, device=_TapedCpu()))
        finally:
            del tape.recorder.calls, tape.recorder.pool

    def play(shard: Shard) -> None:
        for call in tapes[shard.rank]:
            call()

    workers.run(record, shards)
    for parts in shards[0].meeting.shown if shards[0].meeting else ():
        parts.clear()  # lets other recordings use their memory
    return lambda workers: workers.run(play, shards)


class _TapedCpu(Cpu):
    xp = tape.xp

    def empty(self, shape: Shape, dtype: np.dtype) -> Array:
        return tape.empty(shape, dtype)

    def call(self, function: Callable[[], object]) -> None:
        tape.record(function)

    def on_host(self, change: Callable[[np.ndarray], None], array: Array) -> None:
        tape.record(partial(change, array.values))
