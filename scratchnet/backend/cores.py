"""How many cores there are to use, and keeping BLAS's own threads off them meanwhile."""

import math
import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from itertools import repeat
from pathlib import Path
from typing import Any

from threadpoolctl import ThreadpoolController

CONTROL_GROUP = Path("/sys/fs/cgroup")


def allowed_cores() -> set[int]:
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


@cache
def _quota() -> float:
    """The cores' worth of time that a container gets, from either version of Linux's control groups."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):  # there is no such file, or it says "max"
            quota, period = map(int, " ".join((CONTROL_GROUP / name).read_text() for name in names).split())
            return math.ceil(quota / period) if quota > 0 else math.inf
    return math.inf


@cache
def _blas_libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def blas_has_avx512() -> bool:
    kernels = ("skylakex", "cooperlake", "sapphirerapids")
    return any(str(getattr(library, "architecture", "")).lower() in kernels for library in _blas_libraries())


def _set_blas_threads(counts: Iterable[int]) -> None:
    for library, count in zip(_blas_libraries(), counts, strict=False):
        # Since 3.8, threadpoolctl ignores every thread but the first that set a limit, until it is told to forget it.
        forget = getattr(library, "clear_controlling_thread", lambda force: None)
        forget(force=True)
        library.set_num_threads(count)
        forget(force=True)


class _Claims:
    """BLAS's thread count belongs to the process, so the first claim lowers it and the last restores it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders: set[object] = set()
        self._before: list[int] = []

    @contextmanager
    def claim(self) -> Iterator[int]:
        """Hold BLAS to one thread, and yield the number of cores that this frees."""
        holder = object()
        try:
            with self._lock:
                self._before = self._before or [library.num_threads for library in _blas_libraries()]
                self._holders.add(holder)
                _set_blas_threads(repeat(1))
            yield int(min([len(allowed_cores()), _quota(), *self._before]))  # a limit on BLAS binds us too
        finally:
            with self._lock:
                self._holders.discard(holder)
                if not self._holders:
                    _set_blas_threads(self._before)
                    self._before = []


claim_cores = _Claims().claim
