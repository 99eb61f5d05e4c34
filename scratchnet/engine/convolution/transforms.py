"""The matrices of fast one-dimensional convolution.

Winograd's method and Fourier's have one form. To get a tile of outputs from the inputs x under it and a kernel g,

    y = A ((G g) ⊙ (B x))

B and G evaluate the inputs and the kernel at a few points, where convolving is just multiplying, and A turns
the products into outputs. Three taps and four outputs take 6 products this way, against 12 directly.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from scratchnet.backend import Slide, ceil_div

WINOGRAD_POINTS = (0, 1, -1, 2, -2, 1 / 2, -1 / 2)  # and infinity; more points lose too much precision

Matrices = tuple[np.ndarray, np.ndarray, np.ndarray]  # A (outputs, points), G (points, taps), B (points, inputs)


def winograd(outputs: int, taps: int) -> Matrices:
    """Polynomials are multiplied by evaluating them and interpolating; correlation is the transpose of that."""
    points = outputs + taps - 1

    def evaluation(terms: int) -> np.ndarray:
        powers = np.array(WINOGRAD_POINTS[: points - 1], float)[:, None] ** np.arange(terms)
        at_infinity = np.arange(terms) == terms - 1  # the leading coefficient
        return np.vstack([powers, at_infinity])

    return evaluation(outputs).T, evaluation(taps), np.linalg.inv(evaluation(points)).T


def fourier(outputs: int, taps: int, period: int) -> Matrices:
    """The discrete Fourier transform of real signals. Inputs that lie `period` apart are taken for one."""
    rows = []  # for each point: its column of A, its row of G and its row of B
    for frequency in range(period // 2 + 1):
        wave = np.exp(2j * np.pi * frequency / period * np.arange(outputs + taps - 1))
        y, g, x = wave[:outputs] / period, wave[:taps], wave.conj()
        if 2 * frequency % period == 0:  # this wave is real
            rows.append((y.real, g.real, x.real))
            continue
        # We need 2 Re(y g x), the 2 for the mirror frequency. Gauss gets g x from three real products, with
        # Re = g.real x.real − g.imag x.imag and Im = (g.real + g.imag)(x.real + x.imag) − both of those.
        rows.append((2 * (y.real + y.imag), g.real, x.real))
        rows.append((2 * (y.imag - y.real), g.imag, x.imag))
        rows.append((-2 * y.imag, g.real + g.imag, x.real + x.imag))
    A, G, B = (np.array(matrix) for matrix in zip(*rows, strict=True))
    return A.T, G, B


def strided(outputs: int, taps: int, stride: int) -> Matrices:
    """Every `stride`-th tap meets only every `stride`-th input, so this is a sum of plain convolutions."""
    phases = []
    for phase in range(min(stride, taps)):
        own_taps = np.eye(taps)[phase::stride]
        own_inputs = np.eye((outputs - 1) * stride + taps)[phase::stride]
        A, G, B = winograd(outputs, len(own_taps))
        phases.append((A.T, G @ own_taps, B @ own_inputs))
    A, G, B = map(np.vstack, zip(*phases, strict=True))
    return A.T, G, B


class Tiling(NamedTuple):
    """How to cover one axis: with tiles of `outputs` each, in bands of `tiles_per_band`."""

    outputs: int
    tiles_per_band: int
    period: int | None = None  # Fourier's; None for Winograd

    def points(self, slide: Slide) -> int:
        if self.period is None:
            return (self.outputs - 1) * min(slide.stride, slide.taps) + slide.taps
        return self.period + (self.period - 1) // 2


class Band(NamedTuple):
    """Neighbouring tiles as one pair of matrices, with the zero padding cut out. Points run slower than tiles."""

    inputs: slice
    outputs: slice
    A: np.ndarray  # (outputs, points · tiles)
    G: np.ndarray  # (points, taps)
    B: np.ndarray  # (points · tiles, inputs)


@lru_cache(maxsize=256)
def bands(slide: Slide, tiling: Tiling, dtype: np.dtype) -> list[Band]:
    """Cover an axis. One band would do, but its matrices grow with the square of the length."""
    size, taps, stride = tiling.outputs, slide.taps, slide.stride
    tile_A, G, tile_B = strided(size, taps, stride) if tiling.period is None else fourier(size, taps, tiling.period)
    result = []
    for start in range(0, slide.out, size * tiling.tiles_per_band):
        stop = min(start + size * tiling.tiles_per_band, slide.out)
        tiles = ceil_div(stop - start, size)
        A, B = np.zeros((tiles * size, len(G), tiles)), np.zeros((len(G), tiles, (tiles * size - 1) * stride + taps))
        for tile in range(tiles):
            A[tile * size : (tile + 1) * size, :, tile] = tile_A
            B[:, tile, tile * size * stride :][:, : tile_B.shape[1]] = tile_B
        origin = start * stride - slide.before  # the input under B's first column
        first, last = max(origin, 0), min((stop - 1) * stride - slide.before + taps, slide.size)
        band_A = A[: stop - start].reshape(stop - start, -1)
        band_B = B[:, :, first - origin : last - origin].reshape(-1, last - first)
        matrices = (np.ascontiguousarray(matrix, dtype) for matrix in (band_A, G, band_B))
        result.append(Band(slice(first, last), slice(start, stop), *matrices))
    return result
