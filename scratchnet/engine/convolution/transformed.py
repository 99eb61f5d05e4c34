"""Convolution with fewer multiplications. transforms.py explains the one-dimensional case.

An image is transformed across and then down, and so is the kernel. At each of the resulting (q, p) points, the
convolution is a plain product over channels, m = v u. Every stage is a matrix product, so backward is the same
stages with the transposed matrices. v, u and m are large: on a CPU they pass through the cache one q at a time,
and backward makes them again.
"""

import math
from itertools import product
from typing import NamedTuple

from scratchnet.backend import Array, Step, Window
from scratchnet.backend.cpu import CACHE_LINE_BYTES
from scratchnet.backend.device import Product
from scratchnet.engine.convolution.transforms import Band, Tiling, bands
from scratchnet.engine.trace import Memory, Traced

PASSING_CACHES = 6  # past this size, v, u and m hold one q at a time


class Transformed(NamedTuple):
    window: Window
    down: Tiling
    across: Tiling

    def forward(self, x: Traced, kernel: Traced, z: Array, step: Step) -> list[tuple[Array, ...]]:
        """Fill z, and return for each region x transformed across, v and u."""
        regions, caches = self._regions(step), []
        kernel_half = _across(regions[0][1].G, kernel, step)
        for down, across in regions:
            x_half = _across(across.B, x[down.inputs, across.inputs], step)
            z_half = step.xp.empty((len(down.A), len(across.B), *z.shape[2:]), step.dtype)
            v, u, m = _points(down, across, x.shape[2], kernel, step)
            transforms = [_down(down.B, x_half, v), _down(down.G, kernel_half, u)]
            x.trace.products([*transforms, (v, u, m), _up(down.A, m, z_half)])
            _across(across.A, z_half, step, out=z[down.outputs, across.outputs])
            caches.append((x_half, v, u))
        return caches

    def backward(self, dz: Traced, kernel: Traced, caches: list[tuple[Array, ...]], step: Step) -> tuple[Array, Array]:
        """From m = v u: du = vᵀ dm and dv = dm uᵀ."""
        regions, dkernel = self._regions(step), 0
        transposed_half = _across(regions[0][1].G, kernel.transpose(0, 1, 3, 2).copy(), step)
        dx = step.full((*self.window.size, dz.shape[2], kernel.shape[2]), 0)
        for (down, across), (x_half, v, u) in zip(regions, caches, strict=True):
            dz_half = _across(across.A.T, dz[down.outputs, across.outputs], step)
            dkernel_half = step.xp.empty((len(kernel), len(across.G), *kernel.shape[2:]), step.dtype)
            dx_half = step.xp.empty(x_half.shape, step.dtype)
            dv, du, dm = _points(down, across, dz.shape[2], kernel, step)
            u_transposed, remade = u.swapaxes(2, 3), []
            if step.device.costs.remakes:  # in the memory of their gradients: each is spent before the next needs it
                v, u_transposed = dv, du.reshape(u_transposed.shape)
                remade = [_down(down.B, x_half, v), _down(down.G, transposed_half, u_transposed)]
            to_kernel = [*remade[:1], (v.swapaxes(2, 3), dm, du), _up(down.G.T, du, dkernel_half)]
            to_x = [*remade[1:], (dm, u_transposed, dv), _up(down.B.T, dv, dx_half)]
            dz.trace.products([_down(down.A.T, dz_half, dm), *to_kernel, *to_x])
            dkernel = dkernel + _across(across.G.T, dkernel_half, step)
            dx[down.inputs, across.inputs] += _across(across.B.T, dx_half, step)
        return dx, dkernel

    def _regions(self, step: Step) -> list[tuple[Band, Band]]:
        """The bands down and across, with their matrices on the device."""
        rows, columns = (
            [Band(*band[:2], *map(step.shard.stand_in, band[2:])) for band in bands(slide, tiling, step.dtype)]
            for slide, tiling in zip(self.window, (self.down, self.across), strict=True)
        )
        return list(product(rows, columns))


def _points(down: Band, across: Band, samples: int, kernel: Traced, step: Step) -> list[Traced]:
    """Room for v (q, p, tiles·N, C), u (q, p, C, F) and m (q, p, tiles·N, F)."""
    (q, p), (channels, filters) = (len(across.G), len(down.G)), kernel.shape[2:]
    rows = len(across.B) * len(down.B) // (q * p) * samples
    matrices = (rows, channels), (channels, filters), (rows, filters)
    at_once = q * p * sum(map(math.prod, matrices)) * step.dtype.itemsize <= PASSING_CACHES * step.device.cache_bytes
    one_tile, arrays = len(down.B) == p, []  # or else _down needs p and tiles as one even axis
    for (height, width), spaced in zip(matrices, (one_tile, True, one_tile), strict=True):
        # Matrices that lie a power of two apart compete for the same few places in the cache.
        size = height * width + (spaced and step.device.costs.remakes) * CACHE_LINE_BYTES // step.dtype.itemsize
        memory = Memory((q if at_once else 1) * p * size, step.dtype, overwritten=True)
        arrays.append(Traced(kernel.trace, memory, (q, p, height, width), (at_once * p * size, size, width, 1)))
    return arrays


def _across(matrix: Array, image: Array, step: Step, out: Array = None) -> Array:
    """Transform each row: (h, w, N, C) -> (h, the matrix's rows, N, C)."""
    out = step.xp.empty((len(image), len(matrix), *image.shape[2:]), step.dtype) if out is None else out
    out.trace.products([(matrix, image.reshape(*image.shape[:2], -1), out.reshape(*out.shape[:2], -1))])
    return out


def _down(matrix: Array, half: Array, points: Array) -> Product:
    """Transform each column: (h, q·tiles, N, C) -> (q, p, tiles·N, C)."""
    columns = half.reshape(len(half), len(points), -1).swapaxes(0, 1)
    return matrix, columns, points.reshape(len(points), len(matrix), -1)


def _up(matrix: Array, points: Array, half: Array) -> Product:
    """The way back from _down."""
    _, columns, stacked = _down(matrix.T, half, points)
    return matrix, stacked, columns
