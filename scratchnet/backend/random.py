"""Random numbers as a pure function of where they are needed.

There is no generator to share, save or advance, so workers, restarts and devices all see the same numbers.
Each pixel, and each channel of each row of the whole batch, gets a hash (SplitMix64) of its place, the seed and
the step. A value's 32 random bits are the product of its two hashes, which costs one multiplication.
"""

import math
from typing import Any

import numpy as np

from scratchnet.backend.device import Array, Shape

PER_PLACE, PER_SEED, PER_STEP = 0x9E3779B97F4A7C15, 0xD1342543DE82EF95, 0xDA942042E4DD58B5
MIXING_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))
FIRST_PIXEL_PLACE = 1 << 48  # past any channel's


def random_bits(xp: Any, seed: int, step: Array | int, first_row: int, shape: Shape) -> Array:
    """uint32 of shape (..., N, C), for the rows of the batch from `first_row` on."""
    *image, rows, channels = shape
    pixels, first_channel = math.prod(image), first_row * channels
    index = xp.arange(pixels + rows * channels, dtype=np.uint64)  # the pixels, and then the channels
    place = index + np.uint64((first_channel - pixels) % 2**64)
    place = xp.where(index < pixels, index + np.uint64(FIRST_PIXEL_PLACE), place)
    z = place * np.uint64(PER_PLACE) + np.uint64(seed * PER_SEED % 2**64) + xp.multiply(step, np.uint64(PER_STEP))
    for shift, multiplier in MIXING_ROUNDS:
        z = (z ^ (z >> np.uint64(shift))) * np.uint64(multiplier)
    hashes = (z >> np.uint64(32)).astype(np.uint32)
    odd = hashes | np.uint32(1)  # multiplying by an odd number only permutes
    return odd[:pixels].reshape(*image, 1, 1) * hashes[pixels:].reshape(rows, channels)
