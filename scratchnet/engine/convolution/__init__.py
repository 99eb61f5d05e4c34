"""Substitutes for Conv2D's `convolve` and `convolve_backward`, which get the same result by other algorithms."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from scratchnet.backend import Array, Step, Window
from scratchnet.backend.device import even_runs
from scratchnet.engine.convolution.cost import tilings
from scratchnet.engine.convolution.depthwise import FastDepthwise
from scratchnet.engine.convolution.gathered import Exchanged, Gathered
from scratchnet.engine.convolution.transformed import Transformed
from scratchnet.layers import Conv2D, Conv2DTranspose, DepthwiseConv2D, Layer, MaxPooling2D, SeparableConv2D
from scratchnet.layers.base import Cache

PATCH_CACHES = 16  # the patches of one band may fill the cache this many times

Band = tuple[
    slice, slice, Gathered | Exchanged | Transformed
]  # input rows, rows of the result, and how to convolve them
Choice = Callable[[Window, int, int, int], Any]  # like `cheapest_transforms`


class FastConvolution:
    """With a `pool`, it pools too, and never computes the outputs that the pooling would drop."""

    def __init__(self, conv: Conv2D, pool: MaxPooling2D | None, choose: Choice) -> None:
        self.kernel, self.window, self.pool, self.choose = conv.kernel, conv.window, pool, choose
        self.pooling = pool.window(conv.window.out) if pool else Window.over(conv.window.out, (1, 1), (1, 1), "valid")
        if pool and pool.padding == "valid":
            slides = zip(conv.window, self.pooling, strict=True)
            self.window = Window(*(slide._replace(out=pooled.reach) for slide, pooled in slides))

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        bands, caches, (samples, filters) = self._bands(x, step), [], (x.shape[2], self.kernel.shape[3])
        y = step.xp.empty((*self.pooling.out, samples, filters), step.dtype)
        for inputs, outputs, algorithm in bands:
            z = step.xp.empty((*algorithm.window.out, samples, filters), step.dtype) if self.pool else y[outputs]
            convolved, pooled = algorithm.forward(x[inputs], self.kernel, z, step), None
            if self.pool:
                y[outputs], pooled = self.pool.forward(z, step)
            caches.append((inputs, outputs, algorithm, convolved, pooled))
        return y, (x, caches)

    def backward(self, dy: Array, cache: Cache, step: Step) -> tuple[Array, Array]:
        (x, caches), dkernel = cache, 0
        dx = step.full(x.shape, 0)
        for inputs, outputs, algorithm, convolved, pooled in caches:
            dz = self.pool.backpropagate(dy[outputs], pooled, step) if self.pool else dy[outputs]
            if isinstance(algorithm, Gathered) and step.device.costs.remakes:
                convolved = algorithm.patches(x[inputs], step)  # as fast as keeping them, in far less memory
            dx_part, share = algorithm.backward(step.xp.ascontiguousarray(dz), self.kernel, convolved, step)
            dx[inputs] += dx_part
            dkernel = dkernel + share
        return dx, dkernel

    def _bands(self, x: Array, step: Step) -> list[Band]:
        """im2col goes in bands of rows, to bound its patches' memory and to pool its output while that is cached."""
        (down, across), (samples, channels), filters = self.window, x.shape[2:], self.kernel.shape[3]
        if chosen := self.choose(self.window, samples, channels, filters):
            return [(slice(None), slice(None), Transformed(self.window, *chosen))]
        if Exchanged.suits(self.window, channels, filters) and not self.pool:
            return [(slice(None), slice(None), Exchanged(self.window))]
        values = max(filters * bool(self.pool), self.window.tap_count * channels / PATCH_CACHES)  # at one position
        row_bytes = math.prod((self.pooling.down.stride, across.out, samples, step.dtype.itemsize)) * values
        bands: list[Band] = []
        for outputs in even_runs(self.pooling.down.out, int(step.device.cache_bytes * step.device.sharers / row_bytes)):
            inputs, slide = down.part(self.pooling.down.part(outputs)[0])
            bands.append((inputs, outputs, Gathered(Window(slide, across))))
        return bands


class ThenPooled(NamedTuple):
    """For windows that overlap or are padded, so that the bands of a convolution cannot be pooled one by one."""

    fast: FastConvolution
    pool: MaxPooling2D

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        z, convolved = self.fast.forward(x, step)
        y, pooled = self.pool.forward(z, step)
        return y, (convolved, pooled)

    def backward(self, dy: Array, cache: Cache, step: Step) -> tuple[Array, Array]:
        convolved, pooled = cache
        dx, dkernel = self.fast.backward(self.pool.backpropagate(dy, pooled, step), convolved, step)
        return dx, dkernel


def substitute_for(layer: Layer) -> Any:
    """Its class, if there is one. A subclass may do anything around the convolution."""
    for kind in (Conv2D, Conv2DTranspose, DepthwiseConv2D, SeparableConv2D):
        methods = ("build", "convolve", "convolve_backward")
        if all(getattr(type(layer), name, None) is getattr(kind, name) for name in methods):
            return FastDepthwise if issubclass(kind, DepthwiseConv2D) else FastConvolution
    return None


def no_transform(*_: object) -> None:
    """The Choice that is always im2col."""


def _forced(fourier: bool, window: Window, *_: int) -> Any:
    """The last of the tilings of one kind, where there is one."""
    options = [
        [each for each in tilings(slide) if bool(each.period) == fourier and slide.dilation == 1] for slide in window
    ]
    return all(options) and [each[-1] for each in options]


ALGORITHMS: dict[str, Choice] = {
    "im2col": no_transform,
    "Winograd": partial(_forced, False),
    "Fourier": partial(_forced, True),
}
