"""CuPy as a device."""

import numpy as np

from scratchnet.backend.device import Array, Device, Shape


class GpuUnavailableError(RuntimeError):
    """A GPU was asked for and none works."""


class Gpu(Device):
    name = "gpu"
    block_bytes = 1 << 62  # launches cost more than cache misses here: one block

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
