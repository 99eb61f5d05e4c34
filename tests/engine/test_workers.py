import gc
import signal
import subprocess
import sys
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from helpers import Scale, assert_same_weights, blobs, small_cnn
from threadpoolctl import threadpool_info, threadpool_limits

import scratchnet as sn
from scratchnet import layers
from scratchnet.backend import cores
from scratchnet.backend.cores import claim_cores
from scratchnet.backend.workers import Meeting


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
    with pytest.raises(ZeroDivisionError, match="planted"):
        model.fit(np.ones((6, 2)), np.ones((6, 2)), verbose=0)
    assert not any(frame.f_code is Meeting.wait.__code__ for frame in sys._current_frames().values())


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
    with threadpool_limits(1), claim_cores() as count:
        assert count == 1


def test_blas_is_held_and_restored_from_any_thread():
    def held():
        with claim_cores():
            return blas_threads()

    with threadpool_limits(2), ThreadPoolExecutor(1) as thread:
        before, model = blas_threads(), small_cnn()  # building claims the cores too
        assert set(thread.submit(held).result()) <= {1}
        with model.engine():
            last = thread.submit(claim_cores).result()
            thread.submit(last.__enter__).result()
        thread.submit(last.__exit__, None, None, None).result()
        assert blas_threads() == before


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"cpu.max": "150000 100000"}, 2),
        ({"cpu/cpu.cfs_quota_us": "300000", "cpu/cpu.cfs_period_us": "100000"}, 3),
        ({"cpu.max": "max 100000"}, 64),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_a_containers_quota_limits_the_workers(tmp_path, monkeypatch, files, expected):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(cores, "CONTROL_GROUP", tmp_path)
    monkeypatch.setattr(cores, "_quota", cores._quota.__wrapped__)
    monkeypatch.setattr(cores, "_blas_libraries", list)
    monkeypatch.setattr(cores, "allowed_cores", lambda: set(range(64)))
    with claim_cores() as count:
        assert count == expected


def test_many_cores_do_not_make_the_default_batch_ever_larger(workers):
    sizes = []
    for count in (8, 64):
        workers(count)
        with sn.recipes.get("wide5").model().engine() as engine:
            sizes.append(engine.inference_batch_size)
    assert sizes[1] <= sizes[0]


def test_the_patches_of_a_dilated_convolution_take_little_memory(workers):
    workers(2)
    stack = [layers.Conv2D(8, 11, padding="same", dilation_rate=2), layers.GlobalAveragePooling2D()]
    model, x = sn.Sequential([sn.Input((224, 224, 3)), *stack]), np.zeros((8, 224, 224, 3), np.uint8)
    tracemalloc.start()
    model.predict(x, verbose=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6


def test_a_dropped_model_frees_its_working_memory_without_the_collector():
    model, (x, y) = small_cnn(), blobs()
    gc.disable()
    try:
        model.fit(x, y, verbose=0)
        model.predict(x, verbose=0)
        model.train_on_batch(x, y)
        with model.engine() as engine:
            chunks = [device.arena(1) for device in engine._crew._devices]
        memory = [weakref.ref(each) for each in (model, x, *(chunk.base for chunk in chunks))]
        del model, engine, chunks, x
        assert [each() is None for each in memory] == [True] * len(memory)
    finally:
        gc.enable()


INTERRUPTED_FITS = """
import random, signal
from contextlib import nullcontext
from helpers import blobs, small_cnn
from scratchnet.engine import crew, engine

engine.claim_cores, crew.THREAD_VALUES, crew.VALUES_PER_WEIGHT = lambda: nullcontext(2), 1e-9, 0
model, (x, y), ended = small_cnn(), blobs(), 0
signal.signal(signal.SIGALRM, signal.default_int_handler)
random.seed(0)
with model.engine() as running:
    batch = engine.Batch(model._examples(x[:4], y[:4]))
    running.train(batch, model.loss, model.optimizer, 0)
    for _ in range(1500):
        try:
            signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 1e-3))
            while True:
                running.train(batch, model.loss, model.optimizer, 0)
        except KeyboardInterrupt:
            ended += 1
print(ended)
"""


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
def test_ctrl_c_at_any_moment_ends_the_step():
    command = [sys.executable, "-c", INTERRUPTED_FITS]
    result = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True, timeout=120)
    assert result.stdout.strip() == "1500", result.stderr
