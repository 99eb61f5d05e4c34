"""Choosing a convolution algorithm from the shapes alone, so that a seeded result never depends on a timing.

Costs are for forward and backward together, by the device's own figures.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from scratchnet.backend import Slide, Window, ceil_div
from scratchnet.backend.device import Costs
from scratchnet.engine.convolution.gathered import Exchanged
from scratchnet.engine.convolution.transforms import WINOGRAD_POINTS, Tiling

LONGEST_BAND = 32  # outputs


class _Extent(NamedTuple):
    """What a tiling makes of one axis."""

    slide: Slide
    tiling: Tiling
    points: int  # of one tile
    bands: int
    inputs: float  # of the average band, as are the next two
    outputs: float
    products: float


@lru_cache(maxsize=1024)
def cheapest_transforms(
    costs: Costs, window: Window, samples: int, channels: int, filters: int
) -> tuple[Tiling, Tiling] | None:
    """The best tilings down and across, or None where im2col is faster or the only way."""
    if any(slide.dilation > 1 for slide in window):
        return None
    down, across = window
    copied, met = (filters, channels) if Exchanged.suits(window, channels, filters) else (channels, filters)
    patch_values = down.out * across.out * samples * down.taps * across.taps * copied
    best, least = None, float(patch_values * (3 * met * costs.direct + costs.copy))
    if least < costs.region:
        return None
    for rows, columns in product(_extents(down), _extents(across)):
        cost = _transform_cost(costs, rows, columns, samples, channels, filters)
        if cost < least:
            best, least = (rows.tiling, columns.tiling), cost
    return best


def tilings(slide: Slide) -> Iterator[Tiling]:
    """Every way worth trying to cover one axis."""
    for outputs in range(1, min(len(WINOGRAD_POINTS) + 2 - ceil_div(slide.taps, slide.stride), slide.out) + 1):
        tiles = ceil_div(slide.out, outputs)
        counts = {ceil_div(tiles, ceil_div(slide.out, length)) for length in (8, 16, LONGEST_BAND)}
        yield from (Tiling(outputs, count) for count in sorted(counts))
    if slide.stride > 1:
        return
    if slide.out <= LONGEST_BAND:
        # One tile. Its ends may wrap around onto each other, as long as only padding does.
        read = min(slide.size, slide.reach - slide.before)
        yield Tiling(slide.out, 1, period=max(slide.before + read, slide.reach - slide.before))
    for count in sorted({ceil_div(slide.out, length) for length in (12, 16, 24)} - {1}):
        outputs = ceil_div(slide.out, count)
        yield Tiling(outputs, 1, period=outputs + slide.taps - 1)


def _extents(slide: Slide) -> Iterator[_Extent]:
    for tiling in tilings(slide):
        points, tiles = tiling.points(slide), ceil_div(slide.out, tiling.outputs)
        bands = ceil_div(tiles, tiling.tiles_per_band)
        inputs = (slide.size + (bands - 1) * (slide.taps - slide.stride)) / bands
        yield _Extent(slide, tiling, points, bands, inputs, slide.out / bands, points * tiles / bands)


def _transform_cost(costs: Costs, down: _Extent, across: _Extent, samples: int, channels: int, filters: int) -> float:
    def stage(inputs: float, outputs: float) -> float:
        return inputs * outputs + costs.move * (inputs + outputs)

    def transforms(height: float, width: float, rows: float, columns: float, times_down: int) -> float:
        return 2 * height * stage(width, columns) + times_down * columns * stage(height, rows)

    x = transforms(down.inputs, across.inputs, down.products, across.products, times_down=2 + costs.remakes)
    z = transforms(down.outputs, across.outputs, down.products, across.products, times_down=2)
    kernel = transforms(down.slide.taps, across.slide.taps, down.points, across.points, times_down=2 + costs.remakes)
    products = 3 * down.products * across.products * samples * (channels * filters + costs.move * (channels + filters))
    calls = costs.region + costs.column * across.points
    region = samples * (channels * x + filters * z) + channels * filters * kernel + products + calls
    return down.bands * across.bands * region
