"""IDX, the format of MNIST: two zero bytes, a type, a number of axes, their sizes, then the values."""

import math
import re
from typing import IO

import numpy as np

from scratchnet.data import limits

DTYPES = {0x08: ">u1", 0x09: ">i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
IDX_NAME = re.compile(r"idx\d|ubyte|\.idx(\.gz)?$", re.IGNORECASE)


def read_idx(stream: IO[bytes]) -> np.ndarray:
    magic = stream.read(4)
    if len(magic) < 4 or magic[:2] != b"\0\0" or magic[2] not in DTYPES or not 1 <= magic[3] <= 4:
        raise ValueError(f"it is not an IDX file: it starts with {magic!r}")
    sizes = stream.read(4 * magic[3])
    if len(sizes) < 4 * magic[3]:
        raise ValueError("it is cut off within its header")
    dtype, shape = np.dtype(DTYPES[magic[2]]), tuple(np.frombuffer(sizes, ">u4").tolist())
    expected = math.prod(shape) * dtype.itemsize
    limits.check_limit(expected, limits.MAX_BYTES, "unpacked bytes")
    data = stream.read(expected + 1)
    if len(data) != expected:
        problem = f"it is cut off after {len(data):,}" if len(data) < expected else "it has more"
        raise ValueError(f"its header promises shape {shape}, which is {expected:,} bytes, but {problem}")
    return np.frombuffer(data, dtype).reshape(shape)
