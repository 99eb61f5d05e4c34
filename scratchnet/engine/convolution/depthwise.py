"""The depthwise convolution of layers/depthwise.py, with one trip through memory for each result.

There, backward scatters: each tap adds to an overlapping part of dx. Here each pixel of x gathers from the outputs
that it went into, which is a depthwise convolution again.
"""

from itertools import product

import numpy as np

from scratchnet.backend import Array, Slide, Step, Window, ceil_div
from scratchnet.engine.convolution.gathered import windows_of
from scratchnet.layers import Conv2D
from scratchnet.layers.base import Cache

SHORTEST_RUN = 256  # values of one pixel of the batch, which einsum's inner loop goes over


class FastDepthwise:
    def __init__(self, conv: Conv2D, *_: object) -> None:
        self.window, self.shape = conv.window, conv.kernel.shape
        self.gains = conv.kernel.reshape(*self.shape[:2], -1)  # (KH, KW, C·M)

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        x = step.xp.repeat(x, self.shape[3], axis=3) if self.shape[3] > 1 else x
        windows = windows_of(step.xp.pad(x, self.window.border), self.window)
        z = step.xp.empty((*self.window.out, *x.shape[2:]), step.dtype)
        _weigh(windows, self.gains, z, step)
        return z, windows

    def backward(self, dz: Array, windows: Cache, step: Step) -> tuple[Array, Array]:
        """Pixels that lie a stride apart meet the same taps."""
        padded = step.xp.pad(dz, [*map(_margins, self.window), (0, 0), (0, 0)])
        dx = step.xp.empty((*self.window.size, *dz.shape[2:]), step.dtype)
        for (rows, i, down), (columns, j, across) in product(*map(_phases, self.window)):
            if down.taps and across.taps:
                met = windows_of(padded[down.before :, across.before :], Window(down, across))
                _weigh(met, self.gains[i, j][::-1, ::-1], dx[rows, columns], step)
            else:
                dx[rows, columns] = 0
        dx = dx.reshape(*dx.shape[:3], *self.shape[2:]).sum(axis=-1) if self.shape[3] > 1 else dx
        dz = padded[tuple(slice(_margins(slide)[0], _margins(slide)[0] + slide.out) for slide in self.window)]
        if _suits_einsum(dz, step):
            by_sample = step.xp.empty(windows.shape[2:], step.dtype)
            dz.trace.call(_einsum, ["hwijnc,hwnc->ijnc", windows, dz], [by_sample])
            return dx, by_sample.sum(axis=2).reshape(self.shape)
        sums = [step.channel_sums(windows[:, :, i, j] * dz) for i, j in np.ndindex(self.shape[:2])]
        return dx, step.xp.stack(sums).reshape(self.shape)


def _weigh(windows: Array, gains: Array, out: Array, step: Step) -> None:
    """out = the sum of windows · gains over the taps."""
    if _suits_einsum(out, step):
        by_sample = step.xp.broadcast_to(gains[:, :, None], windows.shape[2:]).copy()
        out.trace.call(_einsum, ["hwijnc,ijnc->hwnc", windows, by_sample], [out])
    else:
        out[...] = sum(windows[:, :, i, j] * gains[i, j] for i, j in np.ndindex(gains.shape[:2]))


def _suits_einsum(image: Array, step: Step) -> bool:
    """NumPy's einsum multiplies and adds in one pass. But a stretch is one GPU kernel, and workers can share it."""
    return step.device.xp is np and step.device.sharers == 1 and image[0, 0].size >= SHORTEST_RUN


def _einsum(subscripts: str, a: Array, b: Array, out: Array) -> None:
    np.einsum(subscripts, a, b, out=out)


def _margins(slide: Slide) -> tuple[int, int]:
    """The zeros to put around the outputs, so that every input finds one for each of its taps."""
    before = ((slide.taps - 1) * slide.dilation - slide.before) // slide.stride
    return before, max(ceil_div(slide.size + slide.before, slide.stride) - slide.out, 0)


def _phases(slide: Slide) -> list[tuple[slice, slice, Slide]]:
    """Every `stride`-th input, the taps that meet those, and their path over the padded outputs, from `before` on."""
    phases, period = [], slide.stride // int(np.gcd(slide.stride, slide.dilation))
    for first in range(min(slide.stride, slide.size)):
        taps = [tap for tap in range(slide.taps) if (first + slide.before - tap * slide.dilation) % slide.stride == 0]
        start = (first + slide.before - max(taps, default=0) * slide.dilation) // slide.stride + _margins(slide)[0]
        gap, count = period * slide.dilation // slide.stride, ceil_div(slide.size - first, slide.stride)
        path = Slide(slide.out, len(taps), 1, gap, start, count)
        phases.append((slice(first, None, slide.stride), slice(min(taps, default=0), None, period), path))
    return phases
