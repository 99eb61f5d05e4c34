import sys
from contextlib import contextmanager
from functools import partial

import pytest
import simulated_gpu
from hypothesis import HealthCheck, settings

import scratchnet as sn
from scratchnet.backend import get_device
from scratchnet.backend.cores import claim_cores

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=25, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def seeded():
    sn.utils.set_random_seed(0)


@pytest.fixture
def double(monkeypatch):
    """Makes device="gpu" mean the CuPy double. Returns its counts of launches and transfers."""
    if not simulated_gpu.kernels.AVAILABLE:
        pytest.skip("needs g++ on Linux, to run the CUDA kernels on the CPU")
    for name, module in simulated_gpu.modules().items():
        monkeypatch.setitem(sys.modules, name, module)
    simulated_gpu.counts.clear()
    return simulated_gpu.counts


@pytest.fixture(scope="session")
def real_gpu():
    if get_device("auto").name != "gpu":
        pytest.skip("needs a GPU")


@pytest.fixture(params=["double", "real_gpu"])
def gpu(request):
    """Runs a test on the CuPy double, and again on a real GPU if there is one."""
    request.getfixturevalue(request.param)
    return "gpu"


@pytest.fixture
def tiny_blocks(monkeypatch):
    """Small arrays then go through the blocks, bands and shared updates that large ones do."""
    monkeypatch.setattr("scratchnet.backend.cpu.blocks.BLOCK_VALUES", 24)
    monkeypatch.setattr("scratchnet.backend.cpu.blocks.SHORTEST_ROW", 4)
    monkeypatch.setattr("scratchnet.backend.cpu.Cpu.cache_bytes", 256)
    monkeypatch.setattr("scratchnet.engine.stand_ins.FEWEST_SHARED", 2)


@pytest.fixture
def workers(monkeypatch):
    """workers(n) makes every batch, however small, split over n threads: by its rows, or else piece by piece."""

    @contextmanager
    def claiming(count):
        with claim_cores():
            yield count

    def use(count, by_rows=True):
        monkeypatch.setattr("scratchnet.engine.crew.VALUES_PER_WEIGHT", 0 if by_rows else 1e9)
        monkeypatch.setattr("scratchnet.backend.cpu.division.LEAST_VALUES", 1)
        monkeypatch.setattr("scratchnet.backend.cpu.division.LEAST_VALUES_IN_A_CALL", 1)
        monkeypatch.setattr("scratchnet.backend.cpu.division.LEAST_MULTIPLY_ADDS", 1)
        monkeypatch.setattr("scratchnet.engine.engine.claim_cores", partial(claiming, count))
        monkeypatch.setattr("scratchnet.engine.crew.THREAD_VALUES", 1e-9)

    return use
