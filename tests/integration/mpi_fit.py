"""Run by test_mpi.py under mpiexec: mpi_fit.py OUT DEVICE THREADS [RANK_THAT_FAILS]"""

import sys
from contextlib import nullcontext

import simulated_gpu
from helpers import blobs, small_cnn

import scratchnet as sn
from scratchnet.engine import crew, engine


def fit(device, cluster, *callbacks):
    """Batches of 7 give uneven shards, and the last, of 1 row, has fewer rows than there are ranks."""
    optimizer = sn.optimizers.Adam(0.01, global_clipnorm=0.5)
    model, (x, y) = small_cnn(optimizer, device=device, dtype="float64", seed=cluster.rank), blobs(50)
    history = model.fit(x, y, 7, 3, 0, callbacks, validation_data=(x[:9], y[:9]), cluster=cluster)
    model.metadata.update(history.history)
    return model


class Failing(sn.callbacks.Callback):
    def on_train_batch_begin(self, batch, logs):
        assert batch < 3, "planted failure"


if __name__ == "__main__":
    out, device, threads, *failing = sys.argv[1:]
    sys.modules.update(simulated_gpu.modules())
    engine.claim_cores, crew.THREAD_VALUES = lambda: nullcontext(int(threads)), 1e-9
    crew.VALUES_PER_WEIGHT = 0
    with sn.mpi.world() as cluster:
        fit(device, cluster, *[Failing()] * (str(cluster.rank) in failing)).save(f"{out}/{cluster.rank}.npz")
