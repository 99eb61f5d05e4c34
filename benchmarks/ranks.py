"""How well wide5 scales over MPI ranks: mpiexec -n 2 python benchmarks/ranks.py

It measures the ranks that it is given, and calculates an estimate for more.
"""

import math
import time

import numpy as np
from threadpoolctl import threadpool_limits

import scratchnet as sn
from scratchnet.backend.cluster import ALONE, Cluster

BATCH_SIZE, STEPS = 128, 40
BYTES_PER_SECOND, LATENCY = 1.25e9, 50e-6  # of the network assumed: 10 Gbit/s
MESSAGES = 8  # in a step: three for each BatchNorm, the gradients and the scores


class StepTimes(sn.callbacks.Callback):
    def on_train_begin(self, logs: dict[str, float]) -> None:
        self.starts: list[float] = []

    def on_train_batch_begin(self, batch: int, logs: dict[str, float]) -> None:
        self.starts.append(time.perf_counter())


def step_seconds(batch_size: int, cluster: Cluster) -> float:
    x, times = np.random.default_rng(0).integers(256, size=(STEPS * batch_size, 28, 28, 1), dtype=np.uint8), StepTimes()
    sn.recipes.get("wide5").model().fit(x, np.arange(len(x)) % 10, batch_size, 1, 0, [times], cluster=cluster)
    return float(np.median(np.diff(times.starts)))


def main() -> None:
    with sn.mpi.world() as cluster, threadpool_limits(1, "blas"):  # one core for each rank
        together = step_seconds(BATCH_SIZE, cluster)
    if cluster.rank:
        return
    with threadpool_limits(1, "blas"):
        alone = {ranks: step_seconds(BATCH_SIZE // ranks, ALONE) for ranks in (1, 8, 64)}
    print(f"One core: {1e3 * alone[1]:.1f} ms a step. {cluster.size} ranks: {1e3 * together:.1f} ms, measured.")
    print(f"Efficiency: {alone[1] / together / cluster.size:.0%}")
    gradient_bytes = 4 * sn.recipes.get("wide5").model().count_params()
    for ranks in (8, 64):
        sending = 2 * (1 - 1 / ranks) * gradient_bytes / BYTES_PER_SECOND + 2 * MESSAGES * math.log2(ranks) * LATENCY
        shared = alone[1] / (alone[ranks] + sending) / ranks
        print(
            f"{ranks} ranks, calculated: {shared:.0%} at batch 128, {alone[1] / (alone[1] + sending):.0%} at 128 a rank"
        )


if __name__ == "__main__":
    main()
