"""Convolution with fewer multiplications. transforms.py explains the one-dimensional case.

An image is transformed across and then down, and so is the kernel. At each of the resulting (q, p) points, the
convolution is a plain product over channels, m = v u. Every stage is a matrix product, so backward is the same
stages with the transposed matrices. v, u and m are large: they pass through the cache one q at a time, and
backward makes them again.
"""

from itertools import product
from typing import NamedTuple

from scratchnet.backend import Array, Step, Window
from scratchnet.backend.device import Product
from scratchnet.layers.base import Cache
from scratchnet.layers.transforms import Band, Tiling, bands


class TransformConv(NamedTuple):
    window: Window
    down: Tiling
    across: Tiling

    def forward(self, x: Array, kernel: Array, step: Step) -> tuple[Array, Cache]:
        z, x_halves = step.empty((*self.window.out, x.shape[2], kernel.shape[3])), []
        regions = self._regions(step)
        kernel_half = _across(regions[0][1].G, kernel, step)
        for down, across in regions:
            x_half = _across(across.B, x[down.inputs, across.inputs], step)
            z_half = step.empty((len(down.A), len(across.B), *z.shape[2:]))
            v, u, m = _points(down, across, x.shape[2], kernel, step)
            step.pipeline([_down(down.B, x_half, v), _down(down.G, kernel_half, u), (v, u, m), _up(down.A, m, z_half)])
            _back(across.A, z_half, z[down.outputs, across.outputs], step)
            x_halves.append(x_half if step.with_backward else None)
        return z, x_halves

    def backward(
        self, dz: Array, kernel: Array, x_halves: Cache, step: Step, needs_dx: bool, needs_dkernel: bool
    ) -> tuple[Array, Array]:
        """Return dx and dkernel. From m = v u: du = vᵀ dm and dv = dm uᵀ."""
        regions, dx_parts, dkernel = self._regions(step), [], None
        transposed_half = needs_dx and _across(regions[0][1].G, step.copy(kernel.swapaxes(2, 3)), step)
        for (down, across), x_half in zip(regions, x_halves, strict=True):
            dz_half = _across(across.A.T, dz[down.outputs, across.outputs], step)
            v, u, dm = _points(down, across, dz.shape[2], kernel, step)
            products = [_down(down.A.T, dz_half, dm)]
            if needs_dkernel:
                dkernel_half = step.empty((len(kernel), len(across.G), *kernel.shape[2:]))
                du = u  # each of these arrays is spent before its memory takes the next
                products += [_down(down.B, x_half, v), (v.swapaxes(2, 3), dm, du), _up(down.G.T, du, dkernel_half)]
            if needs_dx:
                dx_half = step.empty(x_half.shape)
                u_transposed, dv = u.reshape(*u.shape[:2], u.shape[3], -1), v
                products += [_down(down.G, transposed_half, u_transposed), (dm, u_transposed, dv)]
                products.append(_up(down.B.T, dv, dx_half))
            step.pipeline(products)
            if needs_dkernel:
                share = _back(across.G.T, dkernel_half, step.empty(kernel.shape), step)
                dkernel = share if dkernel is None else step.xp.add(dkernel, share, out=share)
            if needs_dx:
                part = step.empty((len(x_half), across.B.shape[1], *x_half.shape[2:]))
                dx_parts.append(((down.inputs, across.inputs), _back(across.B.T, dx_half, part, step)))
        return step.assemble(dx_parts, self.window.size) if needs_dx else None, dkernel

    def _regions(self, step: Step) -> list[tuple[Band, Band]]:
        rows = bands(self.window.down, self.down, step.xp, step.dtype)
        return list(product(rows, bands(self.window.across, self.across, step.xp, step.dtype)))


def _points(down: Band, across: Band, samples: int, kernel: Array, step: Step) -> list[Array]:
    """Room for v (q, p, tiles·N, C), u (q, p, C, F) and m (q, p, tiles·N, F)."""
    points, (channels, filters) = (len(across.G), len(down.G)), kernel.shape[2:]
    rows = len(across.B) * len(down.B) // (points[0] * points[1]) * samples
    one_tile = len(down.B) == len(down.G)  # or else _down needs p and tiles as one even axis
    shapes = [(*points, rows, channels), (*points, channels, filters), (*points, rows, filters)]
    return step.passing(shapes, spaced=(one_tile, True, one_tile))


def _across(matrix: Array, image: Array, step: Step) -> Array:
    """Transform each row: (h, w, N, C) -> (h, q·tiles, N, C)."""
    return step.matmul(matrix, image.reshape(*image.shape[:2], -1)).reshape(len(image), -1, *image.shape[2:])


def _down(matrix: Array, half: Array, points: Array) -> Product:
    """Transform each column: (h, q·tiles, N, C) -> (q, p, tiles·N, C)."""
    columns = half.reshape(len(half), len(points), -1).swapaxes(0, 1)
    return matrix, columns, points.reshape(len(points), len(matrix), -1)


def _up(matrix: Array, points: Array, half: Array) -> Product:
    """The way back from _down."""
    _, columns, stacked = _down(matrix.T, half, points)
    return matrix, stacked, columns


def _back(matrix: Array, half: Array, image: Array, step: Step) -> Array:
    """The way back from _across, into `image`."""
    step.matmul(matrix, half.reshape(*half.shape[:2], -1), out=image.reshape(*image.shape[:2], -1))
    return image
