"""Launches, memory, streams and graphs. As on a real card, a captured launch does not run until it is replayed."""

import weakref
from collections import Counter
from contextlib import contextmanager
from types import SimpleNamespace

counts = Counter()  # of "launches", "to device", and "to host", which is a synchronisation
spec = SimpleNamespace(compute_capability="90", free_bytes=1 << 34, cards=1, in_use=0)
now = SimpleNamespace(stream=None, captured=None, memory=None, allocator=None)


class OutOfMemoryError(MemoryError):
    pass


def launch(work):
    if now.captured is None:
        counts["launches"] += 1
        work()
    else:
        now.captured.append(work)


def transfer(direction):
    if now.captured is not None:
        raise RuntimeError("the current stream is capturing, so transfers are disallowed")
    counts[direction] += 1


def allocated(values):
    if values.nbytes > spec.free_bytes:
        raise OutOfMemoryError(f"Out of memory allocating {values.nbytes:,} bytes")
    if now.captured is not None:
        assert now.allocator, "a graph's temporaries would go back to the shared pool"
        memory = now.allocator(values.nbytes).mem
        memory.values = values
        now.memory.append(weakref.ref(memory))
    return values


class Memory:
    def __init__(self, size):
        self.size = size


class MemoryPointer:
    def __init__(self, mem, offset):
        self.mem = mem


class MemoryPool:
    """It keeps nothing alive, like a real one that has run short and freed its blocks."""

    def __init__(self, allocator=None):
        self.malloc = allocator or (lambda size: MemoryPointer(Memory(size), 0))

    def free_bytes(self):
        return 0

    def free_all_blocks(self):
        pass


@contextmanager
def using_allocator(allocator):
    now.allocator = allocator
    try:
        yield
    finally:
        now.allocator = None


class Stream:
    def __init__(self, non_blocking=False):
        self.ptr = id(self)

    def __enter__(self):
        now.stream = self

    def __exit__(self, *_):
        now.stream = None

    def begin_capture(self):
        assert now.stream is self, "launches would go to another stream"
        now.captured, now.memory = [], []

    def end_capture(self):
        graph, now.captured = Graph(now.captured, now.memory), None
        return graph


class Graph:
    def __init__(self, work, memory):
        self._work, self._memory = work, memory

    def launch(self):
        assert all(memory() for memory in self._memory), "the graph's memory has been freed"
        launch(lambda: [work() for work in self._work])


class Device:
    compute_capability = property(lambda self: spec.compute_capability)

    id = property(lambda self: self._index)

    def __init__(self, index=None):
        self._index = spec.in_use if index is None else index

    def use(self):
        assert self._index < spec.cards
        spec.in_use = self._index


def get_current_stream():
    return now.stream or SimpleNamespace(ptr=0)


CUDA_NAMESPACE = {
    each.__name__: each
    for each in (Device, Memory, MemoryPointer, MemoryPool, Stream, get_current_stream, using_allocator)
} | {"runtime": SimpleNamespace(memGetInfo=lambda: (spec.free_bytes,) * 2, getDeviceCount=lambda: spec.cards)}
