"""Random numbers as a pure function of where they are needed.

There is no generator to share, save or advance, so workers, restarts and devices all see the same numbers.
Each pixel, and each channel of each row of the whole batch, gets a hash (SplitMix64) of its place, the seed and
the step. A value's 32 random bits are the product of its two hashes, which costs one multiplication.
"""

from typing import Any

import numpy as np

from scratchnet.backend.device import Array

PER_PLACE, PER_SEED, PER_STEP = 0x9E3779B97F4A7C15, 0xD1342543DE82EF95, 0xDA942042E4DD58B5
MIXING_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))
FIRST_PIXEL_PLACE = 1 << 48  # past any channel's


def random_factors(
    xp: Any, seed: int, step: Array | int, rows: range, pixels: int, channels: int
) -> tuple[Array, Array]:
    """uint32 of shapes (pixels, 1) and (N·C,). The first are odd, so multiplying by one only permutes the second."""
    z = xp.arange(pixels + len(rows) * channels, dtype=np.uint64)
    z[:pixels] += np.uint64(FIRST_PIXEL_PLACE)
    z[pixels:] += np.uint64((rows.start * channels - pixels) % 2**64)
    z *= np.uint64(PER_PLACE)
    z += xp.add(xp.multiply(step, np.uint64(PER_STEP)), np.uint64(seed * PER_SEED % 2**64))
    for shift, multiplier in MIXING_ROUNDS:
        z ^= z >> np.uint64(shift)
        z *= np.uint64(multiplier)
    hashes = (z >> np.uint64(32)).astype(np.uint32)
    return hashes[:pixels, None] | np.uint32(1), hashes[pixels:]


def bernoulli_limit(probability: float) -> np.uint32:
    """What 32 random bits do not exceed with this probability."""
    return np.uint32(probability * (2**32 - 1))
