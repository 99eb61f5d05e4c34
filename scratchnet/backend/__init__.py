"""Where arrays live and the few operations whose speed depends on it."""

from scratchnet.backend.device import Array, Device, Shape
from scratchnet.backend.gpu import GpuUnavailableError
from scratchnet.backend.layout import batch_first, batch_inside, sample_shape
from scratchnet.backend.primitives import twinned
from scratchnet.backend.selection import get_device, solo_step
from scratchnet.backend.step import Step
from scratchnet.backend.windows import Slide, Window

__all__ = [
    "Array",
    "Device",
    "GpuUnavailableError",
    "Shape",
    "Slide",
    "Step",
    "Window",
    "batch_first",
    "batch_inside",
    "get_device",
    "sample_shape",
    "solo_step",
    "twinned",
]
