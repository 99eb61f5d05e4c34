"""Where arrays live, the context that a layer runs in, and how each device carries out the engine's work."""

import gc

from scratchnet.backend.device import Array, Device, Shape, ceil_div, module_of, to_host
from scratchnet.backend.gpu import GpuUnavailableError
from scratchnet.backend.layout import batch_first, batch_inside, sample_shape
from scratchnet.backend.selection import get_device, solo_step, trial_step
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
    "ceil_div",
    "clear_session",
    "get_device",
    "image_data_format",
    "module_of",
    "sample_shape",
    "solo_step",
    "to_host",
    "trial_step",
]


def clear_session(free_memory: bool = True) -> None:
    """Keras's name. There is no global state, since layers are numbered within each model."""
    if free_memory:
        gc.collect()


def image_data_format() -> str:
    """Images are always (N, H, W, C)."""
    return "channels_last"
