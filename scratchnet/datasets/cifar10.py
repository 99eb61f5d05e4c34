"""CIFAR-10: small photos of ten kinds of thing, by Krizhevsky, Nair and Hinton. Its binary version needs no pickle."""

import tarfile
from pathlib import PurePosixPath

import numpy as np

from scratchnet.data.download import Splits, cache_folder, fetch

BASE_URL = "https://www.cs.toronto.edu/~kriz/"
CHECKSUMS = {"cifar-10-binary.tar.gz": "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"}


def load_data() -> Splits:
    """50,000 and 10,000 images (N, 32, 32, 3) with labels (N, 1), all uint8."""
    ((name, checksum),) = CHECKSUMS.items()
    with tarfile.open(fetch(BASE_URL + name, cache_folder("CIFAR-10") / name, checksum)) as archive:
        files = {PurePosixPath(each.name).name: file.read() for each in archive if (file := archive.extractfile(each))}
    return _decoded(b"".join(files[f"data_batch_{n}.bin"] for n in range(1, 6))), _decoded(files["test_batch.bin"])


def _decoded(content: bytes) -> tuple[np.ndarray, np.ndarray]:
    """A record is a label, and then a red, a green and a blue plane."""
    records = np.frombuffer(content, np.uint8).reshape(-1, 1 + 3 * 32 * 32)
    return records[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1).copy(), records[:, :1].copy()
