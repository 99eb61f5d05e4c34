"""Worker processes, which play a step's calls without waiting for this interpreter's lock.

A tape is only functions and views of fixed memory. So a worker needs no model, no fork and nothing of the user's
script, and its results are the threads' bit for bit. It waits by reading a pipe, and ends when that closes. The shared
memory has no name in any folder, so nothing is left behind, however the processes end.
"""

import mmap
import os
import pickle
import subprocess
import sys
import time
import uuid
import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from tempfile import TemporaryFile
from typing import Any, NamedTuple

import numpy as np

from scratchnet.backend.cpu import CACHE_LINE_BYTES, Cpu
from scratchnet.backend.device import Array, Call, Shape, ceil_div
from scratchnet.backend.workers import Meeting, play

SEGMENT_BYTES = 1 << 26  # shared memory is mapped in pieces of at least this size, and costs only what is touched
SERVE = f"import sys; from {__name__} import _serve; _serve(sys.argv[1], int(sys.argv[2]))"
POLL_SECONDS = 2e-4  # much longer, and two runs that share the cores hold each other up
ARRIVED, READY = b".", b"ready\n"
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


class _View(NamedTuple):
    """An array, as a worker is told of it."""

    start: int  # of a segment in the shared file; if negative, it numbers some memory of the worker's own
    size: int  # of that memory
    layout: tuple[Shape, np.dtype, int, Shape]  # shape, dtype, offset and strides


class Team:
    """This process is the first worker. The others start now, and are soon `ready`."""

    def __init__(self, size: int) -> None:
        # On Linux this is memory that /dev/shm's size does not limit. Windows maps memory by name, with no file.
        self._file = os.fdopen(os.memfd_create("scratchnet"), "r+b") if sys.platform == "linux" else TemporaryFile()  # noqa: SIM115
        self._name = f"scratchnet-{uuid.uuid4().hex}" if os.name == "nt" else str(self._file.fileno())
        self._segments: dict[int, tuple[int, Array]] = {}  # where each starts in the file, by its id
        self._twins: dict[int, tuple[Array, Array]] = {}  # some memory and its shared twin, by the former's id
        self._end = self._room = self.programs = 0
        self.size = size
        self._flags, self._greeted, self.owner = self._allocate(size - 1), False, os.getpid()
        self._workers: list[Any] = []
        self.end = weakref.finalize(self, _end, self._workers, self._file, self.owner)
        environment = os.environ | ONE_THREAD | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        apart: Any = {"start_new_session": True, "pass_fds": [self._file.fileno()]}  # so that Ctrl-C reaches only us
        if sys.platform == "win32":
            apart = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW}
        pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        for place in range(size - 1):
            command = [sys.executable, "-P", "-c", SERVE, self._name, str(place)]
            self._workers.append(subprocess.Popen(command, env=environment, **pipes, **apart))

    @property
    def ready(self) -> bool:
        """Never, if a worker could not start."""
        if not self._greeted and self._flags.all():  # whatever Python printed as it started comes first
            self._greeted = all(any(line.endswith(READY) for line in worker.stdout) for worker in self._workers)
        return self._greeted

    def shared(self, array: np.ndarray) -> np.ndarray:
        """A copy that the workers use as it is."""
        copy = self._allocate(array.nbytes).view(array.dtype).reshape(array.shape)
        copy[...] = array
        return copy

    def adopt(self, tapes: Sequence[list[Any]], read: Sequence[Array], written: Sequence[Array]) -> Call:
        """A call that plays the tapes. Unless they are shared, it copies `read` in first and `written` out after."""
        roots = [{id(_root(a)): _root(a) for call in tape for a in _arguments(call) if _is_array(a)} for tape in tapes]
        users = Counter(key for of_tape in roots for key in of_tape)
        inward, outward = (
            {id(root): root for root in map(_root, arrays) if self.lacks(root)} for arrays in (read, written)
        )
        for key, root in (item for of_tape in roots for item in of_tape.items()):
            if (users[key] > 1 or key in inward) and self.lacks(root) and key not in self._twins:
                is_blank = root.dtype == np.uint8 and key not in inward  # working memory
                self._twins[key] = root, self._allocate(root.nbytes) if is_blank else self.shared(root.ravel("K"))

        def moved(array: Any) -> Any:
            if not _is_array(array) or id(root := _root(array)) not in self._twins:
                return array
            offset = array.ctypes.data - root.ctypes.data
            return np.ndarray(array.shape, array.dtype, self._twins[id(root)][1], offset, array.strides)

        def described(array: Any) -> Any:
            if not _is_array(array := moved(array)) or (self.lacks(root := _root(array)) and root.dtype != np.uint8):
                return array  # a constant
            start = -id(root) if self.lacks(root) else self._segments[id(root)][0]
            offset = array.ctypes.data - root.ctypes.data // CACHE_LINE_BYTES * CACHE_LINE_BYTES
            return _View(start, root.nbytes, (array.shape, array.dtype, offset, array.strides))

        workers = self._workers[: len(tapes) - 1]
        for worker, tape in zip(workers, tapes[1:], strict=True):
            _send(worker, pickle.dumps((self.programs, [_rebound(call, described, None) for call in tape])))
        copies_in, copies_out = (
            [(root.ravel("K"), self._twins[key][1]) for key, root in each.items() if key in users]
            for each in (inward, outward)
        )
        self.programs += 1
        return partial(
            play,
            [
                *(partial(np.copyto, twin, own) for own, twin in copies_in),
                *(partial(_send, worker, pickle.dumps(self.programs - 1)) for worker in workers),
                *(_rebound(call, moved, partial(_meet, workers)) for call in tapes[0]),
                *(partial(_hear, worker) for worker in workers),
                *(partial(np.copyto, own, twin) for own, twin in copies_out),
            ],
        )

    def lacks(self, array: np.ndarray) -> bool:
        return id(_root(array)) not in self._segments

    def _allocate(self, size: int) -> np.ndarray:
        room = ceil_div(size, CACHE_LINE_BYTES) * CACHE_LINE_BYTES
        if room > self._room or not self._segments:
            start, self._room = self._end, ceil_div(room or 1, SEGMENT_BYTES) * SEGMENT_BYTES
            self._end += self._room
            self._file.truncate(0 if os.name == "nt" else self._end)
            self._segment = _mapped(self._name, start, self._room)
            self._segments[id(self._segment)] = start, self._segment
        self._room -= room
        return self._segment[len(self._segment) - self._room - room :][:size]


def _mapped(name: str, start: int, size: int) -> np.ndarray:
    if sys.platform == "win32":
        return np.frombuffer(mmap.mmap(-1, size, f"{name}-{start}"), np.uint8)
    return np.frombuffer(mmap.mmap(int(name), size, offset=start), np.uint8)


def _is_array(value: Any) -> bool:
    return type(value) is np.ndarray


def _root(array: np.ndarray) -> np.ndarray:
    return _root(array.base) if isinstance(array.base, np.ndarray) else array


def _arguments(call: partial) -> list[Any]:
    return [*call.args, *call.keywords.values()]


def _rebound(call: Any, change: Callable[[Any], Any], meet: Any) -> Any:
    """The same call on changed arguments, or `meet` if it is where the workers wait for each other."""
    if call is None or isinstance(getattr(call.func, "__self__", None), Meeting):
        return meet
    return partial(call.func, *map(change, call.args), **{name: change(each) for name, each in call.keywords.items()})


def _meet(workers: list[Any]) -> None:
    *others, last = workers
    for worker in others:
        _hear(worker)
    _send(last, ARRIVED)
    _hear(last)
    for worker in others:
        _send(worker, ARRIVED)


def _send(worker: Any, message: bytes) -> None:
    with suppress(OSError):  # that it has died is reported when it fails to answer
        worker.stdin.write(message)
        worker.stdin.flush()


def _hear(worker: Any) -> None:
    if (answer := _polled(worker.stdout).read(1)) != ARRIVED:
        raise pickle.load(worker.stdout) if answer else ChildProcessError("A worker process has died.")


def _polled(pipe: Any) -> Any:
    """Wait a moment awake. Linux tends to wake a pipe's reader on the writer's core, where they must take turns."""
    if sys.platform != "win32":
        deadline = time.perf_counter() + POLL_SECONDS
        os.set_blocking(pipe.fileno(), False)
        while not pipe.peek(1) and time.perf_counter() < deadline:
            pass
        os.set_blocking(pipe.fileno(), True)
    return pipe


def _end(workers: list[Any], file: Any, owner: int) -> None:
    for worker in workers if os.getpid() == owner else ():  # and not a fork of it
        with suppress(OSError), worker:
            worker.kill()
    file.close()


def _serve(name: str, place: int) -> None:
    orders: Any = sys.stdin.buffer
    answers = sys.stdout.buffer
    memories, tapes = {0: _mapped(name, 0, SEGMENT_BYTES)}, {}

    def say(message: bytes) -> None:
        answers.write(message)
        answers.flush()

    def meet() -> None:
        say(ARRIVED)
        if not _polled(orders).read(1):
            sys.exit()

    def real(view: Any) -> Any:
        if not isinstance(view, _View):
            return view
        if view.start not in memories:
            own = view.start < 0
            memories[view.start] = Cpu().allocate(view.size + CACHE_LINE_BYTES) if own else _mapped(name, *view[:2])
        return np.ndarray(*view.layout[:2], memories[view.start], *view.layout[2:])

    say(READY)
    memories[0][place] = 1
    try:
        while _polled(orders).peek(1):
            if isinstance(order := pickle.load(orders), tuple):
                tapes[order[0]] = [_rebound(call, real, meet) for call in order[1]]
            else:
                play(tapes[order])
                say(ARRIVED)
    except Exception as error:
        say(b"!" + pickle.dumps(error))
