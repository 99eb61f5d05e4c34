"""Training on several machines: `with sn.mpi.world() as cluster: model.fit(x, y, cluster=cluster)`."""

import io
import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from threadpoolctl import threadpool_limits

from scratchnet.backend.cluster import ALONE, Cluster, Value
from scratchnet.backend.cores import allowed_cores, claim_cores
from scratchnet.extras import needs_extra

SLURM_SIZES = ("SLURM_STEP_NUM_TASKS", "SLURM_NTASKS")
# Each launcher's variable, and those that may give its number of processes. mpiexec's come first: it may run in srun.
LAUNCHERS = {
    "OMPI_COMM_WORLD_RANK": ("OMPI_COMM_WORLD_SIZE",),
    "PMI_ID": (),
    "PMI_RANK": ("PMI_SIZE", *SLURM_SIZES),
    "PMIX_RANK": SLURM_SIZES,
}
POLL_SECONDS = 0.01


@contextmanager
def world() -> Iterator[Cluster]:
    """All the processes that mpiexec started, or without it this one. An error inside ends them all."""
    if _started_alone():
        yield ALONE
        return
    with needs_extra("mpi"):
        from mpi4py import MPI
        from mpi4py.run import set_abort_status
    try:
        machine = MPI.COMM_WORLD.Split_type(MPI.COMM_TYPE_SHARED)
        sharing = machine.allgather(allowed_cores()).count(allowed_cores())
        with claim_cores() as cores:
            own_cores = max(1, min(cores, len(allowed_cores()) // sharing))
        with threadpool_limits(own_cores, "blas"):  # which binds our threads too
            yield _Ranks(MPI, MPI.COMM_WORLD, MPI.COMM_WORLD.Dup())
    except BaseException as error:
        set_abort_status(error)  # at exit, after the message; a normal exit would wait for the others for ever
        raise


def _started_alone() -> bool:
    for launcher, sizes in LAUNCHERS.items():
        if launcher in os.environ:
            return next((os.environ[size] for size in sizes if size in os.environ), None) == "1"
    return True


class _Ranks(Cluster):
    def __init__(self, mpi: Any, members: Any, post: Any) -> None:
        self._mpi, self._members, self._post = mpi, members, post  # post: the whole job, for files
        self.rank, self.size = members.rank, members.size
        self.writes_files = post.rank == 0

    def add_up(self, values: np.ndarray) -> None:
        self._members.Allreduce(self._mpi.IN_PLACE, values)

    def broadcast(self, value: Value) -> Value:
        return self._members.bcast(value)

    @contextmanager
    def teams(self, count: int) -> Iterator[tuple[int, Cluster]]:
        number, finished = self.rank % count, threading.Event()
        team = _Ranks(self._mpi, self._members.Split(number), self._post)
        with ThreadPoolExecutor(1) as thread:
            if self.writes_files:
                thread.submit(self._serve_files, finished)
            try:
                yield number, team
                self._members.Barrier()
            finally:
                finished.set()

    def read(self, path: Path) -> bytes | None:
        return self.broadcast(self._ask(path, None) if self.rank == 0 else None)

    @contextmanager
    def writing(self, path: Path) -> Iterator[BinaryIO]:
        yield (content := io.BytesIO())
        if self.rank == 0:
            self._ask(path, content.getvalue())

    def _ask(self, path: Path, content: bytes | None) -> bytes | None:
        answer = (
            _file_request(path, content) if self.writes_files else self._post.sendrecv((path, content), 0, source=0)
        )
        if isinstance(answer, OSError):
            raise answer
        return answer

    def _serve_files(self, finished: threading.Event) -> None:
        """For the other teams, while this process trains with its own."""
        sender = self._mpi.Status()
        while not finished.wait(POLL_SECONDS):
            if self._post.iprobe(status=sender):
                self._post.send(_file_request(*self._post.recv(source=sender.source)), sender.source)


def _file_request(path: Path, content: bytes | None) -> bytes | OSError | None:
    """Write `content`, or without any read. An error is an answer too, to be raised where the request came from."""
    try:
        if content is None:
            return ALONE.read(path)
        with ALONE.writing(path) as file:
            file.write(content)
    except OSError as error:
        return error
    return None
