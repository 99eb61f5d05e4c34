"""MNIST to 99%: the sprint recipe beside the published recipe in PyTorch, each for one epoch on all training rows."""

import argparse
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

import numpy as np
from contest import PEER_ALLOCATOR
from cpu import hardware
from networks import network

import scratchnet as sn

SEEDS = (0, 1, 2)


def ours(data: sn.data.Competition, seed: int) -> tuple[float, np.ndarray]:
    """Seconds of training, and the test set's classes."""
    assert data.test
    sn.utils.set_random_seed(seed)
    recipe = sn.recipes.get("sprint")
    model, start = recipe.model(rows=len(data.train.images)), time.perf_counter()
    model.fit(data.train.images, data.train.labels, recipe.batch_size, recipe.epochs, verbose=0)
    return time.perf_counter() - start, model.predict_labels(data.test.images)


def published(data: sn.data.Competition, seed: int) -> tuple[float, np.ndarray]:
    import torch
    from torch_engine import torch_twin

    assert data.test
    torch.manual_seed(seed)
    model, batch_size, _ = network("sprint")
    twin = torch_twin(model).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    x, test = (torch.tensor(part.images).permute(0, 3, 1, 2).float() for part in (data.train, data.test))
    labels, batches = torch.tensor(data.train.labels), torch.randperm(len(x)).split(batch_size)
    optimizer = torch.optim.Adam(twin.parameters(), betas=(0.7, 0.9), fused=True)
    cycle = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, len(batches), cycle_momentum=False)
    start = time.perf_counter()
    for rows in batches:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(twin(x[rows]), labels[rows]).backward()
        optimizer.step()
        cycle.step()
    with torch.inference_mode():
        return time.perf_counter() - start, twin(test).argmax(1).numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a folder with MNIST's four IDX files")
    data = sn.data.read_competition(parser.parse_args().data)
    assert data.test
    print(hardware(), end="\n\n")
    medians = []
    for name, train, environment in (("scratchnet", ours, {}), ("PyTorch", published, PEER_ALLOCATOR)):
        with (
            mock.patch.dict(os.environ, environment),
            ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
        ):
            times, guesses = zip(*pool.map(train, [data] * len(SEEDS), SEEDS), strict=True)
        scores = (np.array(guesses) == data.test.labels).mean(axis=1)
        medians.append(np.median(times))
        print(f"{name:11} {medians[-1]:.2f} s  {scores.mean():.2%} ({scores.min():.2%} to {scores.max():.2%})")
    print(f"scratchnet takes {medians[0] / medians[1]:.2f} of PyTorch's time.")


if __name__ == "__main__":
    with sn.cli.plain_errors():
        main()
