"""IDX files for tests to read."""

import numpy as np


def idx_bytes(array, type_code=0x08):
    return bytes([0, 0, type_code, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()
