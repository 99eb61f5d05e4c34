"""The depthwise convolution of layers/depthwise.py, arranged so that each pass fuses into one stretch.

There, backward scatters: each tap adds to an overlapping part of dx, which is a trip through memory for each tap.
Here each pixel of x gathers from the outputs that it went into.
"""

from itertools import product

from scratchnet.backend import Array, Slide, Step, ceil_div
from scratchnet.layers import Conv2D
from scratchnet.layers.base import Cache


class FastDepthwise:
    def __init__(self, conv: Conv2D, *_: object) -> None:
        self.window, self.shape = conv.window, conv.kernel.shape
        self.gains = conv.kernel.reshape(*self.shape[:2], -1)  # (KH, KW, C·M)

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        x = step.xp.repeat(x, self.shape[3], axis=3) if self.shape[3] > 1 else x
        padded, gains = step.xp.pad(x, self.window.border), self.gains.reshape(self.window.tap_count, -1)
        z = sum(padded[tap] * gain for tap, gain in zip(self.window.taps(), gains, strict=True))
        return z, padded[self.window.interior]

    def backward(self, dz: Array, x: Cache, step: Step) -> tuple[Array, Array]:
        """Pixels that lie a stride apart meet the same taps."""
        margins = [_margins(slide) for slide in self.window]
        padded = step.xp.pad(dz, [*margins, (0, 0), (0, 0)])
        dx, dgains = step.xp.empty(x.shape, x.dtype), step.full(self.gains.shape, 0)
        for (rows, down), (columns, across) in product(*map(_phases, self.window)):
            total = 0
            for (i, from_rows), (j, from_columns) in product(down.items(), across.items()):
                dgains[i, j] = step.channel_sums(padded[from_rows, from_columns] * x[rows, columns])
                total = total + padded[from_rows, from_columns] * self.gains[i, j]
            dx[rows, columns] = total
        dx = dx.reshape(*x.shape[:3], *self.shape[2:]).sum(axis=-1) if self.shape[3] > 1 else dx
        return dx, dgains.reshape(self.shape)


def _margins(slide: Slide) -> tuple[int, int]:
    """The zeros to put around the outputs, so that every input finds one for each of its taps."""
    before = ((slide.taps - 1) * slide.dilation - slide.before) // slide.stride
    return before, max(ceil_div(slide.size + slide.before, slide.stride) - slide.out, 0)


def _phases(slide: Slide) -> list[tuple[slice, dict[int, slice]]]:
    """Every `stride`-th input, and for each tap that meets those, the padded outputs that they go into."""
    phases = []
    for first in range(min(slide.stride, slide.size)):
        count, outputs = ceil_div(slide.size - first, slide.stride), {}
        for tap in range(slide.taps):
            output, remainder = divmod(first + slide.before - tap * slide.dilation, slide.stride)
            if remainder == 0:
                outputs[tap] = slice(start := output + _margins(slide)[0], start + count)
        phases.append((slice(first, None, slide.stride), outputs))
    return phases
