"""Capturing a step's launches once, to replay them all with one call."""

import gc
from collections.abc import Callable
from contextlib import suppress
from typing import Any


class Graph:
    """Captures what `run` launches, without running it. `run` must have run before, so that all is compiled."""

    def __init__(self, cupy: Any, run: Callable[[], object]) -> None:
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
