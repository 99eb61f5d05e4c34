"""Capturing a step's launches once, to replay them all with one call."""

import gc
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from scratchnet.backend.device import Array, Call

TOLERANCE = 0.01  # of the change that a step makes


class Graph:
    """Captures what `run` launches, without running it. `run` must have run before, so that all is compiled."""

    def __init__(self, cupy: Any, run: Call) -> None:
        # A graph knows only addresses. So this keeps `run`'s arrays, and its temporaries, from a pool of their own.
        self._memory: list[Any] = [run]

        def allocate(size: int) -> Any:
            self._memory.append(cupy.cuda.Memory(size))
            return cupy.cuda.MemoryPointer(self._memory[-1], 0)

        gc.collect()  # freeing another graph's memory in the middle of the capture would spoil it
        cupy.get_default_memory_pool().free_all_blocks()
        pool, stream = cupy.cuda.MemoryPool(allocate), cupy.cuda.Stream(non_blocking=True)
        with cupy.cuda.using_allocator(pool.malloc), stream:
            stream.begin_capture()
            try:
                run()
            except BaseException:
                with suppress(RuntimeError):  # the first error is the cause
                    stream.end_capture()
                raise
            self._graph = stream.end_capture()

    def launch(self) -> None:
        self._graph.launch()


def tried_graph(cupy: Any, run: Call, state: Sequence[Array]) -> Graph | str:
    """Do what `run` does, once. Return a graph that has done the same to `state`, or else why there is none."""

    def snapshot() -> list[np.ndarray]:
        return [cupy.asnumpy(array, out=np.zeros(array.shape, array.dtype)) for array in state]

    before, replayed = snapshot(), None
    try:
        graph = Graph(cupy, run)
        graph.launch()  # first, so that it finds none of its in-between results ready
        replayed = snapshot()
    except Exception as error:
        failure = f"Capturing a step failed ({type(error).__name__}: {' '.join(str(error).split())})"
    for array, start in zip(state, before, strict=True):
        array.set(start)
    run()
    if replayed is None:
        return failure
    for arrays in zip(before, replayed, snapshot(), strict=True):
        start, actual, expected = (np.nan_to_num(each.astype(float), posinf=1e300, neginf=-1e300) for each in arrays)
        if np.abs(actual - expected).max(initial=0) > TOLERANCE * np.abs(expected - start).max(initial=0):
            return "A replayed step differed from an uncaptured one"
    return graph
