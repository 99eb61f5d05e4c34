import threading

import numpy as np
import pytest
from helpers import Scale, assert_same_weights, blobs, small_cnn
from threadpoolctl import threadpool_info, threadpool_limits

import scratchnet as sn
from scratchnet import layers
from scratchnet.backend.cores import claim_cores
from scratchnet.backend.memory import MemoryPool


def blas_threads():
    return [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]


@pytest.mark.parametrize("count", [2, 3, 7])
def test_the_number_of_workers_changes_only_rounding(workers, count):
    results = []
    for threads in (1, count):
        workers(threads)
        model = small_cnn(dtype="float64")
        history = model.fit(*blobs(53), batch_size=16, epochs=2, class_weight={0: 2}, verbose=0).history
        results.append((model, history["loss"] + history["accuracy"], model.predict(blobs(53)[0], verbose=0)))
    assert_same_weights(results[0][0], results[1][0], 1e-9)
    np.testing.assert_allclose(results[0][1], results[1][1], atol=1e-9)
    np.testing.assert_allclose(results[0][2], results[1][2], atol=1e-9)


def test_a_large_update_is_the_same_on_several_threads(workers):
    models = []
    for threads in (1, 3):
        workers(threads)
        sn.utils.set_random_seed(0)
        models.append(sn.Sequential([sn.Input((1000,)), layers.Dense(1000)], dtype="float64"))
        models[-1].compile("adam", "mse")
        models[-1].train_on_batch(np.eye(6, 1000) + 1, np.ones((6, 1000)))
    assert_same_weights(*models, 1e-9)


@pytest.mark.parametrize("failing_rank", [0, 2])
def test_an_error_in_one_worker_reaches_the_caller_and_frees_the_others(workers, failing_rank):
    class Faulty(Scale):
        def forward(self, x, step):
            if step.training and step.shard.rank == failing_rank:
                raise ZeroDivisionError("planted")
            return super().forward(x, step)

    workers(3)
    model = sn.Sequential([sn.Input((2,)), Faulty(), layers.BatchNormalization()])
    model.compile("sgd", "mse")
    threads = threading.active_count()
    with pytest.raises(ZeroDivisionError, match="planted"):
        model.fit(np.ones((6, 2)), np.ones((6, 2)), verbose=0)
    assert threading.active_count() == threads


def test_blas_is_left_as_found_even_when_claims_overlap():
    before = blas_threads()
    first, second = claim_cores(), claim_cores()
    assert first.__enter__() == second.__enter__()
    first.__exit__(None, None, None)
    assert set(blas_threads()) <= {1}
    second.__exit__(None, None, None)
    assert blas_threads() == before


@pytest.mark.skipif(not blas_threads(), reason="this BLAS has no thread setting")
def test_a_limit_on_blas_limits_the_workers():
    with threadpool_limits(1), claim_cores() as cores:
        assert cores == 1


def test_pooled_memory_is_reused_only_when_no_view_is_left():
    pool, float32 = MemoryPool(), np.dtype("float32")
    array = pool.empty((100, 1000), float32)
    address, view = array.ctypes.data, array[5:].T[::2]
    del array
    other = pool.empty((100, 1000), float32)
    assert other.ctypes.data != address
    del view
    assert pool.empty((99, 1000), float32).ctypes.data == address
