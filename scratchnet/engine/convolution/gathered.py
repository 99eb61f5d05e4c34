"""The convolution of conv.py, with its patches gathered by one copy and not tap by tap."""

from functools import partial
from typing import NamedTuple

import numpy as np

from scratchnet.backend import Array, Step, Window
from scratchnet.engine.trace import Traced
from scratchnet.layers.conv import col2im

FEW_CHANNELS = 8


class Gathered(NamedTuple):
    window: Window

    def forward(self, x: Traced, kernel: Array, z: Array, step: Step) -> Array:
        """Fill z, and return the patches."""
        patches, filters = self.patches(x, step), kernel.shape[3]
        x.trace.products([(patches, kernel.reshape(-1, filters), z.reshape(-1, filters))])
        return patches

    def backward(self, dz: Traced, kernel: Array, patches: Array, step: Step) -> tuple[Array, Array]:
        (channels, filters), samples = kernel.shape[2:], dz.shape[2]
        dkernel = (patches.T @ dz.reshape(-1, filters)).reshape(kernel.shape)
        if channels < FEW_CHANNELS and not step.device.window_kernels:  # in planes, as in `patches`
            planes = kernel.reshape(-1, filters) @ dz.reshape(-1, filters).T
            planes = planes.reshape(-1, channels, *dz.shape[:3]).transpose(2, 3, 1, 0, 4)  # (OH, OW, C, KH·KW, N)
            return col2im(planes, self.window, step).swapaxes(2, 3), dkernel
        dpatches = (dz @ kernel.reshape(-1, filters).T).reshape(*dz.shape[:3], -1, channels)
        if not step.device.window_kernels:
            return col2im(dpatches, self.window, step), dkernel
        dx = step.xp.empty((*self.window.size, samples, channels), step.dtype)
        dz.trace.call(partial(step.device.window_kernels.col2im, self.window), [dpatches], [dx])
        return dx, dkernel

    def patches(self, x: Traced, step: Step) -> Array:
        x = step.xp.ascontiguousarray(x)
        (down, across), (samples, channels) = self.window, x.shape[2:]
        rows = down.out * across.out * samples
        if step.device.window_kernels:
            patches = step.xp.empty((rows, self.window.tap_count * channels), step.dtype)
            x.trace.call(partial(step.device.window_kernels.im2col, self.window), [x], [patches])
            return patches
        if channels >= FEW_CHANNELS or self.window.tap_count == 1:
            padded = step.xp.pad(x, self.window.border) if np.any(self.window.border) else x
            patches = windows_of(padded, self.window).transpose(0, 1, 4, 2, 3, 5)
            return step.xp.ascontiguousarray(patches).reshape(rows, -1)
        # Runs of a few channels are too short to copy quickly. From planes, the patches' transpose has long runs.
        padded = step.xp.pad(x.transpose(3, 0, 1, 2), [(0, 0), *self.window.border[:3]])  # (C, PH, PW, N)
        patches = step.xp.empty((down.taps, across.taps, channels, down.out, across.out, samples), step.dtype)
        for first in range(min(across.stride, across.taps)):  # columns that lie a stride apart meet the same taps
            columns = step.xp.ascontiguousarray(padded[:, :, first * across.dilation :: across.stride])
            taps = patches[:, first :: across.stride]
            window = Window(down, across._replace(taps=taps.shape[1], stride=1))
            taps[...] = windows_of(columns.transpose(1, 2, 3, 0), window).transpose(2, 3, 5, 0, 1, 4)
        return patches.reshape(-1, rows).T


def windows_of(padded: Traced, window: Window) -> Traced:
    """(PH, PW, N, C) -> (OH, OW, KH, KW, N, C), as a view."""
    (down, across), (row, column, *pixel) = window, padded.steps
    steps = row * down.stride, column * across.stride, row * down.dilation, column * across.dilation, *pixel
    shape = *window.out, down.taps, across.taps, *padded.shape[2:]
    return Traced(padded.trace, padded.memory, shape, steps, padded.offset)


class Exchanged(NamedTuple):
    """For few filters. At stride 1, a convolution is the backward pass of its mirror image from z to x.

    That one's patches hold the filters, and not the many channels.
    """

    window: Window

    @staticmethod
    def suits(window: Window, channels: int, filters: int) -> bool:
        return 4 * filters <= channels and window.tap_count > 1 and all(slide.stride == 1 for slide in window)

    def forward(self, x: Traced, kernel: Array, z: Array, step: Step) -> Array:
        x = step.xp.ascontiguousarray(x)
        unused = step.xp.empty((x.size // x.shape[3], kernel.size // x.shape[3]), step.dtype)
        z[...], _ = self._mirror().backward(x, _mirrored(kernel), unused, step)
        return x

    def backward(self, dz: Traced, kernel: Array, x: Array, step: Step) -> tuple[Array, Array]:
        dx, mirrored = step.xp.empty(x.shape, step.dtype), _mirrored(kernel)
        patches = self._mirror().forward(dz, mirrored, dx, step)
        return dx, _mirrored(self._mirror().backward(x, mirrored, patches, step)[1])

    def _mirror(self) -> Gathered:
        slides = (
            slide._replace(size=slide.out, out=slide.size, before=(slide.taps - 1) * slide.dilation - slide.before)
            for slide in self.window
        )
        return Gathered(Window(*slides))


def _mirrored(kernel: Array) -> Array:
    return kernel[::-1, ::-1].swapaxes(2, 3).copy()
