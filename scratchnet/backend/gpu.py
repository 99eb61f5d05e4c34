"""CuPy as a device."""

import warnings
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from scratchnet.backend.cuda import generate, launch
from scratchnet.backend.cuda.cublas import Cublas
from scratchnet.backend.cuda.graph import Graph
from scratchnet.backend.device import Array, Call, Device, Shape, Stretch, Work


class GpuUnavailableError(RuntimeError):
    """A GPU was asked for and none works."""


class Gpu(Device):
    name = "gpu"
    most_workers = 1
    cache_bytes = 1 << 62  # launches cost more than cache misses here
    inference_values = 1 << 24
    window_kernels = launch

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

    def view(self, memory: Array, offset: int, shape: Shape, strides: Shape | None, dtype: np.dtype) -> Array:
        return self.xp.ndarray(shape, dtype, memory.data + offset, strides)

    def can_fuse(self, function: Any, dtypes: Sequence[np.dtype]) -> bool:
        return generate.has_formula(function, dtypes)

    def calls(self, work: Sequence[Work]) -> list[Call]:
        launches = iter(launch.of_stretches(self.xp, [piece for piece in work if isinstance(piece, Stretch)]))
        calls: list[Call] = []
        for piece in work:
            if isinstance(piece, list):
                calls += [partial(self.matmul, *product) for product in piece]
            else:
                calls += next(launches) if isinstance(piece, Stretch) else [piece]
        return calls

    def matmul(self, a: Array, b: Array, out: Array) -> None:
        self.xp.matmul(a, b, out=out)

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
        else:
            super().matmul(a, b, out)

    def repeating(self, run: Call, obstacle: str | None) -> Call:
        if obstacle:
            warnings.warn(f"{obstacle}, so this model runs uncaptured.", stacklevel=1)
        return run if obstacle else Graph(self.xp, run).launch
