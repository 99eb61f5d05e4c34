"""IDX, the format of MNIST: two zero bytes, a type, a number of axes, their sizes, then the values."""

import math
import re
from typing import IO, cast

import numpy as np

from scratchnet.data import limits
from scratchnet.data.image_set import ImageSet
from scratchnet.data.sources import Source, entries, open_bytes
from scratchnet.data.values import Shape, as_images, as_labels, one_per_image

DTYPES = {0x08: ">u1", 0x09: ">i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
IDX_NAME = re.compile(r"idx\d|ubyte|\.idx(\.gz)?$", re.IGNORECASE)


def read_idx_images(source: Source, shape: Shape | None) -> ImageSet:
    """The images of a file, with the labels of the file next to it if there is one."""
    with open_bytes(source) as stream:
        images = as_images(read_idx(stream), shape)
    label_file = _label_file(source)
    if label_file is None:
        return ImageSet(images)
    with open_bytes(label_file) as stream:
        cells = one_per_image(read_idx(stream), len(images), "label")
        return ImageSet(images, as_labels(cells, lambda row: f"label {row + 1}"))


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


def _label_file(source: Source) -> Source | None:
    """train-labels-idx1-ubyte for train-images-idx3-ubyte, and y_... for X_..., gzipped or not."""

    def plain(name: str) -> str:
        return name.lower().removesuffix(".gz").replace(".", "-")

    wanted = re.sub(r"idx\d", "idx1", re.sub(r"^x_", "y_", plain(source.name)).replace("images", "labels"))
    if wanted == plain(source.name):
        return None
    return next((entry for entry in entries(cast(Source, source.parent)) if plain(entry.name) == wanted), None)
