"""From a device's name to the device."""

from scratchnet.backend.cpu import Cpu
from scratchnet.backend.device import Device
from scratchnet.backend.gpu import Gpu, GpuUnavailableError, GraphGpu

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
