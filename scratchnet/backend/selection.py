"""From a device's name to the device."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from scratchnet.backend.cores import claim_cores
from scratchnet.backend.cpu import Cpu
from scratchnet.backend.device import Device
from scratchnet.backend.gpu import Gpu, GpuUnavailableError, GraphGpu
from scratchnet.backend.step import Step
from scratchnet.backend.workers import Shard

DEVICE_NAMES = ("cpu", "gpu", "gpu-graph", "auto")


def get_device(name: str) -> Device:
    """Only "auto" falls back to the CPU; the others raise GpuUnavailableError with the cause."""
    if name not in DEVICE_NAMES:
        raise ValueError(f"device must be one of {', '.join(DEVICE_NAMES)}; got {name!r}.")
    try:
        return Cpu() if name == "cpu" else GraphGpu() if name == "gpu-graph" else Gpu()
    except GpuUnavailableError:
        if name != "auto":
            raise
        return Cpu()


def solo_step(rows: int, dtype: DTypeLike = "float32", device: str = "cpu", **mode: Any) -> Step:
    """A step for a whole batch of `rows`, to call a layer's forward and backward by hand."""
    return Step(Shard(get_device(device), range(rows), rows), dtype, **mode)


@contextmanager
def trial_step() -> Iterator[Step]:
    """A step for trying a layer on one made-up sample."""
    with np.errstate(all="ignore"), claim_cores():  # BLAS's threads would spin on into the first real steps
        yield solo_step(1, with_backward=False)
