"""CuPy as a device."""

from functools import cached_property

import numpy as np

from scratchnet.backend.cuda.cublas import Cublas
from scratchnet.backend.cuda.twins import TWINS
from scratchnet.backend.device import Array, Device, Shape


class GpuUnavailableError(RuntimeError):
    """A GPU was asked for and none works."""


class Gpu(Device):
    name = "gpu"
    block_bytes = 1 << 62  # launches cost more than cache misses here: one block
    inference_values = 1 << 24
    twins = TWINS

    def __init__(self) -> None:
        try:
            import cupy

            # CuPy loads the driver, its compiler and cuBLAS at first use, so use each once.
            probe = cupy.ones((2, 2), dtype=np.float32) + 1
            cupy.asnumpy(probe @ probe)
        except Exception as error:
            raise GpuUnavailableError(
                f"No usable GPU. {type(error).__name__}: {error}\n"
                'With an NVIDIA card and driver, install CuPy: pip install "cupy-cuda12x[ctk]"\n'
                'To run without a GPU, pass --device cpu (device="cpu" in Python).'
            ) from error
        self.xp = cupy

    def empty(self, shape: Shape, dtype: np.dtype) -> Array:
        return self.xp.empty(shape, dtype=dtype)  # CuPy has a pool of its own

    def matmul(self, a: Array, b: Array, out: Array) -> None:
        self.xp.matmul(a, b, out=out)

    def to_host(self, array: Array) -> np.ndarray:
        return self.xp.asnumpy(array)

    def choose_card(self, index: int) -> None:
        self.xp.cuda.Device(index % self.xp.cuda.runtime.getDeviceCount()).use()

    def has_room_for(self, size: int) -> bool:
        free = self.xp.cuda.runtime.memGetInfo()[0] + self.xp.get_default_memory_pool().free_bytes()
        return size <= free / 2  # the rest is for the steps


class GraphGpu(Gpu):
    """A GPU on which repeated steps are captured as CUDA graphs, and products use TF32 if the card has it."""

    name = "gpu-graph"

    @cached_property
    def _cublas(self) -> Cublas:
        return Cublas(self.xp)

    def matmul(self, a: Array, b: Array, out: Array) -> None:
        if a.ndim == b.ndim == 2 and out.flags.c_contiguous:
            self._cublas.matmul(a, b, out)
        else:  # only in users' layers, which are not captured
            super().matmul(a, b, out)
