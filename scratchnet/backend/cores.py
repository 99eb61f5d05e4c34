"""How many cores there are to use, and keeping BLAS's own threads off them meanwhile."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


def allowed_cores() -> set[int]:
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


class _Claims:
    """BLAS's thread count belongs to the process, so the first claim lowers it and the last restores it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._count = 0

    @contextmanager
    def claim(self) -> Iterator[int]:
        """Hold BLAS to one thread, and yield the number of cores that this frees."""
        with self._lock:
            if self._count == 0:
                # A limit set for BLAS, by OMP_NUM_THREADS for example, binds us too.
                self._cores = min([len(allowed_cores()), *(library.num_threads for library in _blas().lib_controllers)])
                self._limit = _blas().limit(limits=1)
            self._count += 1
        try:
            yield self._cores
        finally:
            with self._lock:
                self._count -= 1
                if self._count == 0:
                    self._limit.restore_original_limits()


claim_cores = _Claims().claim
