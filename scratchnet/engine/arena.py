"""Packing a step's arrays into one piece of memory. Those that are never in use at the same time may overlap."""

from dataclasses import dataclass

import numpy as np

from scratchnet.backend import ceil_div

ALIGNMENT = 256  # bytes


@dataclass(eq=False)
class Home:
    """Room for one array, or for several that overwrite each other, from one piece of work to another."""

    size: int  # in bytes
    first: int
    last: int
    offset: int = 0


def pack(homes: list[Home]) -> int:
    """Give each its offset, and return the bytes that all need. The largest go first, each in the lowest gap."""
    homes = sorted(homes, key=lambda home: -home.size)
    first, last, start, stop = np.zeros((4, len(homes)), np.int64)
    for n, home in enumerate(homes):
        size = ceil_div(home.size or 1, ALIGNMENT) * ALIGNMENT
        (rivals,) = np.nonzero((first[:n] <= home.last) & (last[:n] >= home.first))
        for taken, free_again in sorted(zip(start[rivals].tolist(), stop[rivals].tolist(), strict=True)):
            if home.offset + size <= taken:
                break
            home.offset = max(home.offset, free_again)
        first[n], last[n], start[n], stop[n] = home.first, home.last, home.offset, home.offset + size
    return int(stop.max(initial=ALIGNMENT))
