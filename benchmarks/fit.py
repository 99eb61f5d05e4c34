"""Training and inference speed on the CPU, beside PyTorch: python benchmarks/fit.py [--data DIR] [--recipe NAME ...]

Each engine has its own process. They take turns, pass by pass, so that a noisy machine slows all alike.
"""

import argparse
import multiprocessing
import os
import platform
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from importlib.metadata import version
from unittest import mock

import numpy as np
from peak_memory import peak_mib

import scratchnet as sn
from scratchnet.backend.cores import claim_cores
from scratchnet.tables import text_table

OURS = "scratchnet"
PEERS = ("PyTorch", "PyTorch channels-last")
COMPILED = "PyTorch channels-last compiled"
PEER_ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "8000000000"}  # spares it page faults
PASS_PIXELS_TIMES_WEIGHTS = 2.3e12  # sizes a pass: about 2,500 images for wide5

tasks: dict[str, Callable[[], int]] = {}  # of this process's engine; each returns the images that it got through


def set_up(engine: str, name: str, data: str | None) -> None:
    train = sn.data.read_competition(data).train if data else sn.data.generated_digits(16_384)
    recipe, (_, classes) = sn.recipes.get(name), np.unique(np.asarray(train.labels), return_inverse=True)
    model = recipe.model(train.images.shape[1:], classes.max() + 1)
    steps = PASS_PIXELS_TIMES_WEIGHTS / train.images[0].size / model.count_params() // recipe.batch_size
    rows = slice(min(int(steps), 100, len(classes) // recipe.batch_size) * recipe.batch_size)
    x, y = train.images[rows], classes[rows]
    tasks["data"] = lambda: len(train.images)  # keeps the whole file in memory, as a real run does
    if engine == OURS:
        tasks["training"] = lambda: len(x) * len(model.fit(x, y, recipe.batch_size, verbose=0).epoch)
        tasks["inference"] = lambda: len(model.predict(x, verbose=0))
    else:
        set_up_torch(engine, model, x, y, recipe.batch_size)


def set_up_torch(engine: str, model: sn.Sequential, x: np.ndarray, y: np.ndarray, batch_size: int) -> None:
    import torch
    from torch_twin import torch_twin

    layout = torch.channels_last if "channels-last" in engine else torch.contiguous_format
    twin = torch_twin(model).to(memory_format=layout)  # type: ignore[call-overload]
    optimizer = torch.optim.Adam(twin.parameters(), fused=True)
    run = torch.compile(twin) if engine == COMPILED else twin
    images, labels = torch.from_numpy(x).permute(0, 3, 1, 2), torch.from_numpy(y)

    def train() -> int:
        twin.train()
        for rows in torch.randperm(len(x)).split(batch_size):
            optimizer.zero_grad()
            logits = run(images[rows].to(torch.float32, memory_format=layout))
            torch.nn.functional.cross_entropy(logits, labels[rows]).backward()
            optimizer.step()
        return len(x)

    @torch.inference_mode()
    def infer() -> int:
        twin.eval()
        return sum(
            len(run(part.to(torch.float32, memory_format=layout)).softmax(1)) for part in images.split(batch_size)
        )

    tasks.update(training=train, inference=infer)


def images_per_second(task: str) -> float:
    start = time.perf_counter()
    return tasks[task]() / (time.perf_counter() - start)


def compare(name: str, data: str | None, engines: list[str], passes: int) -> list[tuple[str, ...]]:
    with ExitStack() as stack:
        processes = {}
        for engine in engines:
            processes[engine] = stack.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn")))
            with mock.patch.dict(os.environ, {} if engine == OURS else PEER_ALLOCATOR):
                processes[engine].submit(set_up, engine, name, data).result()
        rows: list[tuple[str, ...]] = []
        for task in ("training", "inference"):
            turns = [
                [p.submit(images_per_second, task).result() for p in processes.values()] for _ in range(1 + passes)
            ]
            speeds = np.array(turns[1:]).T  # (engines, passes), without the warm-up
            best = 1 + np.median(speeds[1:], axis=1).argmax()
            ratios = speeds[0] / speeds[best]
            memory = [processes[engines[index]].submit(peak_mib).result() for index in (0, best)]
            rows.append((
                *(name, task, f"{np.median(speeds[0]):,.0f}", f"{np.median(speeds[best]):,.0f}", engines[best]),
                f"{np.median(ratios):.2f} ({ratios.min():.2f} to {ratios.max():.2f})",
                f"{memory[0]:,.0f} / {memory[1]:,.0f}",
            ))  # fmt: skip
        return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="a competition's folder (default: generated digits)")
    parser.add_argument("--recipe", nargs="+", choices=sn.recipes.RECIPES, default=["wide5"])
    parser.add_argument("--passes", type=sn.cli.at_least(1), default=5, help="after one to warm up (default: 5)")
    parser.add_argument("--compile", action="store_true", help="also try torch.compile, which needs a C++ compiler")
    options = parser.parse_args()
    with claim_cores() as cores:
        print(f"{cores} {platform.machine()} cores, NumPy {np.__version__}, PyTorch {version('torch')}, float32\n")
    engines = [OURS, *PEERS, *[COMPILED] * options.compile]
    rows = [row for name in options.recipe for row in compare(name, options.data, engines, options.passes)]
    header = ("Recipe", "Task", "Images/s", "Peer's", "Fastest peer", "Ratio (range)", "Peak MiB / peer's")
    print(text_table([header, *rows], "<<>><<>"))


if __name__ == "__main__":
    main()
