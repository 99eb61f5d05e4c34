"""CuPy as a device."""

import warnings
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from scratchnet.backend.cuda import generate, launch
from scratchnet.backend.cuda.cards import take_own_card
from scratchnet.backend.cuda.cublas import Cublas
from scratchnet.backend.cuda.graph import Graph, tried_graph
from scratchnet.backend.cuda.install import install_hint
from scratchnet.backend.device import Array, Call, Costs, Device, Shape, Stretch, Work

# From each compute capability on, for a typical card: float32 TFLOP/s, GB/s, and how many times as fast TF32 is.
CARDS = {0: (9, 730, 1), 70: (15, 900, 1), 75: (8, 320, 1), 80: (19, 1550, 8), 86: (30, 700, 2), 90: (60, 3300, 7)}
LAUNCH_SECONDS = 4e-6


class GpuUnavailableError(RuntimeError):
    """A GPU was asked for and none works, or not in the way that was asked."""


class Gpu(Device):
    """Repeated steps are captured as CUDA graphs where that works. Products use TF32 if the card has it."""

    name = "gpu"
    most_workers = 1
    cache_bytes = 1 << 62  # launches cost more than cache misses here
    inference_values = 1 << 24
    window_kernels = launch

    def __init__(self) -> None:
        super().__init__()
        try:
            import cupy

            take_own_card(cupy)
            # CuPy loads the driver, its compiler and cuBLAS at first use, so use each once.
            probe = cupy.ones((2, 2), dtype=np.float32) + 1
            cupy.asnumpy(probe @ probe)
        except Exception as error:
            raise GpuUnavailableError(
                f"No usable GPU. {type(error).__name__}: {error}\n"
                f"{install_hint()}\n"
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

    @cached_property
    def costs(self) -> Costs:  # type: ignore[override]
        """On paper, supposing that a transform's thin products reach 60% of the bandwidth."""
        teraflops, gigabytes, tf32_gain = self._card
        multiply_adds = teraflops * 1e12 / 2
        move = 4 * multiply_adds / (gigabytes * 1e9)
        return Costs(1 / tf32_gain, 5 * move, move / 0.6, 10 * LAUNCH_SECONDS * multiply_adds, 0, remakes=False)

    @cached_property
    def _card(self) -> tuple[int, int, int]:
        return CARDS[max(first for first in CARDS if first <= int(self.xp.cuda.Device().compute_capability))]

    @cached_property
    def _cublas(self) -> Cublas | None:
        try:
            return Cublas(self.xp, tf32=self._card[2] > 1)
        except ImportError:
            return None

    def matmul(self, a: Array, b: Array, out: Array) -> None:
        self._cublas.matmul(a, b, out) if self._cublas else self.xp.matmul(a, b, out=out)

    def repeating(self, run: Call, obstacle: str | None, state: Sequence[Array]) -> Call:
        if obstacle := obstacle or (None if self._cublas else "nvmath-python is not installed"):
            self._without_graph(obstacle)
            run()
        elif isinstance(graph := tried_graph(self.xp, run, state), Graph):
            return graph.launch
        else:
            self._without_graph(graph)
        return run

    def _without_graph(self, reason: str) -> None:
        warnings.warn(f"{reason}, so this model runs uncaptured, which is slower.", stacklevel=1)

    def has_room_for(self, size: int) -> bool:
        free = self.xp.cuda.runtime.memGetInfo()[0] + self.xp.get_default_memory_pool().free_bytes()
        return size <= free / 2  # the rest is for the steps


class GraphGpu(Gpu):
    """A GPU on which capture is required."""

    name = "gpu-graph"

    def _without_graph(self, reason: str) -> None:
        raise GpuUnavailableError(f"{reason}, and gpu-graph requires capture. To run uncaptured, use --device gpu.")
