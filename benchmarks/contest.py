"""Timing engines side by side. Each has its own process, and they take turns, so that noise slows all alike."""

import multiprocessing
import os
import platform
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from unittest import mock

import numpy as np
from engines import OURS, SINGLE_IMAGES, Turns, engine_class
from networks import Network, network
from peak_memory import peak_mib
from threadpoolctl import threadpool_info

from scratchnet.backend.cores import claim_cores

PEER_ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "8000000000"}  # spares it page faults
WARM_UPS = 2
PAUSE = 0.03  # seconds, for the last engine's threads to stop spinning


@dataclass(frozen=True)
class Entry:
    engine: str
    network: str
    work: float  # of one pass, in multiply-adds
    data: str | None = None
    device: str = "cpu"
    batch_size: int | None = None  # for both tasks, in place of the usual ones
    most_steps: int = sys.maxsize  # in one pass
    cores: int | None = None  # if not all


@dataclass
class Result:
    speeds: list[float] = field(default_factory=list)  # images/s in each pass after the warm-ups
    peak_mib: float = 0

    @property
    def speed(self) -> float:
        return float(np.median(self.speeds))


def hardware() -> str:
    info = Path("/proc/cpuinfo").read_text().splitlines() if Path("/proc/cpuinfo").exists() else []
    processor = next((line.split(": ")[1] for line in info if line.startswith("model name")), platform.processor())
    blas = ", ".join(f"{each['internal_api']} {each.get('architecture', '')}" for each in threadpool_info())
    with claim_cores() as cores:
        return f"{cores} cores of {processor}; NumPy {np.__version__} on {blas}; float32"


def contest(entries: Sequence[Entry], tasks: Sequence[str], passes: int) -> dict[str, dict[str, Result]]:
    """Results by task and engine. An engine that crashes is reported and left out, and the others go on."""
    context, lines, processes = multiprocessing.get_context("spawn"), {}, []
    for entry in entries:
        lines[entry.engine], theirs = context.Pipe()
        limit = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"] if entry.cores else [], str(entry.cores))
        with mock.patch.dict(os.environ, limit | ({} if entry.engine.startswith(OURS) else PEER_ALLOCATOR)), theirs:
            processes.append(context.Process(target=_serve, args=(entry, tasks, passes, theirs)))
            processes[-1].start()

    def ask(engine: str) -> tuple[float, float] | None:
        with suppress(EOFError, OSError):
            lines[engine].send("go")
            return lines[engine].recv()
        print(f"{engine} failed on {entries[0].network} and is left out.", file=sys.stderr)
        del lines[engine]
        return None

    for engine in list(lines):
        ask(engine)  # waits until it is set up
    results: dict[str, dict[str, Result]] = {task: {} for task in tasks}
    for task in tasks:
        for turn in range(WARM_UPS + passes):
            for engine in list(lines):
                time.sleep(PAUSE)
                if (answer := ask(engine)) and turn >= WARM_UPS:
                    result = results[task].setdefault(engine, Result())
                    result.speeds.append(answer[0])
                    result.peak_mib = answer[1]
        results[task] = {engine: result for engine, result in results[task].items() if engine in lines}
    for line in lines.values():
        line.send("exit")  # only now, or shutting down would disturb the others' last pass
    for process in processes:
        process.join()
    return results


def _serve(entry: Entry, tasks: Sequence[str], passes: int, line: Connection) -> None:
    chosen = network(entry.network, entry.device if entry.engine.startswith(OURS) else "cpu")
    if entry.batch_size:
        chosen = Network(chosen.model, entry.batch_size, entry.batch_size)
    x, y = chosen.examples(entry.work, entry.data, entry.most_steps)
    engine = engine_class(entry.engine)(entry.engine, chosen, x, y)
    line.recv()
    line.send(None)

    def turns(images: int) -> Turns:
        for _ in range(WARM_UPS + passes):
            line.recv()
            start = time.perf_counter()
            yield
            line.send(
                (images / (time.perf_counter() - start), peak_mib(with_children=entry.engine.startswith(OURS)))
                if images
                else None
            )

    for task in tasks:
        if run := getattr(engine, task):
            run(turns(SINGLE_IMAGES if task == "one_image" else len(x)))
        else:
            list(turns(0))
    line.recv()
