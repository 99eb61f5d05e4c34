"""Random numbers as a pure function of where they are needed.

Each is a hash (SplitMix64) of the seed, the step and its place in the whole batch. There is no generator to
share, save or advance, so workers, restarts and devices all see the same numbers.
"""

import math

import numpy as np

from scratchnet.backend.device import Array, Device, Shape

LEVELS = 1 << 16  # each 64-bit hash is cut into four numbers
GOLDEN = 0x9E3779B97F4A7C15
MIXING_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))


def random_levels(device: Device, seed: int, step: int, rows: range, shape: Shape) -> Array:
    """Uniform uint16 of shape (..., N, C), for the given rows of the batch."""
    xp = device.xp
    pixels, words = math.prod(shape[:-2]), -(-shape[-1] // 4)
    key = np.random.SeedSequence([seed, step]).generate_state(1, np.uint64)[0]
    in_row = xp.arange(rows.start * words, rows.stop * words, dtype=np.uint64) * np.uint64(GOLDEN) + key
    of_pixel = xp.arange(pixels, dtype=np.uint64)[:, None] * np.uint64((GOLDEN << 32) % (1 << 64))
    hashes = device.empty((pixels, len(rows) * words), np.uint64)
    for block in device.blocks(pixels, in_row.nbytes):
        z = xp.add(of_pixel[block], in_row, out=hashes[block])
        shifted = device.empty(z.shape, np.uint64)
        for shift, multiplier in MIXING_ROUNDS:
            z ^= xp.right_shift(z, np.uint64(shift), out=shifted)
            z *= np.uint64(multiplier)
        z ^= xp.right_shift(z, np.uint64(31), out=shifted)
    return hashes.view(np.uint16).reshape(*shape[:-1], 4 * words)[..., : shape[-1]]
