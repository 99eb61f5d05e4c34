"""The processes that train one model together. This class is a process on its own; mpi.py has the one for many."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeVar

import numpy as np

from scratchnet.files import atomic_write

Value = TypeVar("Value")


class Cluster:
    """Every process must make the same calls in the same order."""

    rank, size = 0, 1
    writes_files = True  # in one process of the whole job

    def add_up(self, values: np.ndarray) -> None:
        """Replace `values` by their sum over the processes."""

    def broadcast(self, value: Value) -> Value:
        """The first process's value."""
        return value

    @contextmanager
    def teams(self, count: int) -> Iterator[tuple[int, "Cluster"]]:
        """Split into `count` clusters that work apart. Yields this process's team and its number."""
        yield 0, self

    def read(self, path: Path) -> bytes | None:
        """A file of the process that writes files, or None if there is none."""
        return path.read_bytes() if path.exists() else None

    @contextmanager
    def writing(self, path: Path) -> Iterator[BinaryIO]:
        """Have the process that writes files write one, atomically."""
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as file:
            yield file


ALONE = Cluster()
