"""Stride-1 convolution with fewer multiplications. transforms.py explains the one-dimensional case.

An image is transformed across and then down, and so is the kernel. At each of the resulting points, the
convolution is a plain product over channels. Every stage is a matrix product, so backward is the same stages
with the transposed matrices. The transformed arrays are large: they are made a few columns of points at a
time, used while they are in the cache, and made again for backward.
"""

from itertools import product
from typing import NamedTuple

from scratchnet.backend import Array, Step, Window
from scratchnet.layers.base import Cache
from scratchnet.layers.transforms import Band, Tiling, bands


class TransformConv(NamedTuple):
    window: Window
    down: Tiling
    across: Tiling

    def forward(self, x: Array, kernel: Array, step: Step) -> tuple[Array, Cache]:
        samples, (channels, filters) = x.shape[2], kernel.shape[2:]
        z = step.empty((*self.window.out, samples, filters))
        regions = self._regions(step)
        kernel_half = _across(regions[0][1].G, kernel, regions[0][1], step)
        x_halves = []
        for down, across in regions:
            x_half = _across(across.B, x[down.inputs, across.inputs], across, step)
            z_half = step.empty((len(down.A), len(across.G), x_half.shape[2] // channels * filters))
            for columns in _column_blocks(down, z_half, step):
                v = _down(down.B, x_half[:, columns], down, channels, step)  # (q, p, tiles·N, C)
                u = _down(down.G, kernel_half[:, columns], down, filters, step)  # (q, p, C, F)
                _up(down.A, step.matmul(v, u), z_half[:, columns], step)
            _back(across.A, z_half, z[down.outputs, across.outputs], step)
            x_halves.append(x_half if step.with_backward else None)
        return z, (x_halves, kernel_half)

    def backward(
        self, dz: Array, kernel: Array, cache: Cache, step: Step, needs_dx: bool, needs_dkernel: bool
    ) -> tuple[Array, Array]:
        """Return dx and dkernel. At each point m = v u, so du = vᵀ dm and dv = dm uᵀ."""
        x_halves, kernel_half = cache
        samples, (channels, filters) = dz.shape[2], kernel.shape[2:]
        dx_parts, dkernel = [], None
        for (down, across), x_half in zip(self._regions(step), x_halves, strict=True):
            dz_half = _across(across.A.T, dz[down.outputs, across.outputs], across, step)
            dx_half, dkernel_half = step.empty(x_half.shape), step.empty(kernel_half.shape)
            for columns in _column_blocks(down, dz_half, step):
                dm = _down(down.A.T, dz_half[:, columns], down, filters, step)
                if needs_dkernel:
                    v = _down(down.B, x_half[:, columns], down, channels, step)
                    _up(down.G.T, step.matmul(v.swapaxes(2, 3), dm), dkernel_half[:, columns], step)
                if needs_dx:
                    u = _down(down.G, kernel_half[:, columns], down, filters, step)
                    _up(down.B.T, step.matmul(dm, u.swapaxes(2, 3)), dx_half[:, columns], step)
            if needs_dkernel:
                share = _back(across.G.T, dkernel_half, step.empty(kernel.shape), step)
                dkernel = share if dkernel is None else step.xp.add(dkernel, share, out=share)
            if needs_dx:
                part = step.empty((len(x_half), across.B.shape[1], samples, channels))
                dx_parts.append(((down.inputs, across.inputs), _back(across.B.T, dx_half, part, step)))
        return self._assemble(dx_parts, step) if needs_dx else None, dkernel

    def _regions(self, step: Step) -> list[tuple[Band, Band]]:
        rows = bands(self.window.down, self.down, step.xp, step.dtype)
        return list(product(rows, bands(self.window.across, self.across, step.xp, step.dtype)))

    def _assemble(self, parts: list[tuple[tuple[slice, slice], Array]], step: Step) -> Array:
        """Neighbouring regions read some of the same pixels, so their gradients add."""
        first = parts[0][1]
        shape = (self.window.down.size, self.window.across.size, *first.shape[2:])
        if len(parts) == 1 and first.shape == shape:
            return first
        dx = step.full(shape, 0)
        for place, part in parts:
            covered = dx[place]
            covered += part
        return dx


def _column_blocks(down: Band, half: Array, step: Step) -> list[slice]:
    return step.device.blocks(half.shape[1], len(down.B) * half.shape[2] * half.itemsize)


def _across(matrix: Array, image: Array, band: Band, step: Step) -> Array:
    """Transform each row: (h, w, N, C) -> (h, q, tiles·N·C)."""
    return step.matmul(matrix, image.reshape(*image.shape[:2], -1)).reshape(len(image), len(band.G), -1)


def _down(matrix: Array, half: Array, band: Band, channels: int, step: Step) -> Array:
    """Transform each column: (h, q, tiles·N·C) -> (q, p, tiles·N, C)."""
    return step.matmul(matrix, half.swapaxes(0, 1)).reshape(half.shape[1], len(band.G), -1, channels)


def _up(matrix: Array, points: Array, half: Array, step: Step) -> None:
    """The way back from _down, into `half`."""
    step.matmul(matrix, points.reshape(len(points), matrix.shape[1], -1), out=half.swapaxes(0, 1))


def _back(matrix: Array, half: Array, image: Array, step: Step) -> Array:
    """The way back from _across, into `image`."""
    step.matmul(matrix, half.reshape(len(half), matrix.shape[1], -1), out=image.reshape(*image.shape[:2], -1))
    return image
