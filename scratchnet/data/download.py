"""Fetching files into the cache, and among them Kannada-MNIST and Dig-MNIST (Prabhu 2019, arXiv 1908.01242)."""

import hashlib
import os
from pathlib import Path

import numpy as np

from scratchnet.data.idx import read_idx
from scratchnet.data.sources import open_bytes
from scratchnet.files import StrPath

BASE_URL = (
    "https://raw.githubusercontent.com/vinayprabhu/Kannada_MNIST/"
    "f8390ece0c6990551e6f35189ccc42757bb29c43/data/output_tensors/MNIST_format/"
)
CHECKSUMS = {  # SHA-256 of the values, unpacked and without the IDX header
    "X_kannada_MNIST_train-idx3-ubyte.gz": "ec528f157e171d9b6d2837c74a1b4b04e095d6a603e3da4ff0de4ada553bc8af",
    "y_kannada_MNIST_train-idx1-ubyte.gz": "6222ecafc85bee757c545fcda5e8801beac662ec10678f4a27c5d201c973506c",
    "X_kannada_MNIST_test-idx3-ubyte.gz": "a160847cf4ad4820049378846fde6215a8f0783476d22c21b0155541e94a2c26",
    "y_kannada_MNIST_test-idx1-ubyte.gz": "f24756e9fc27107597cd054b9df7247b4e5ab61780d1e5d55e7b1015307573de",
    "X_dig_MNIST-idx3-ubyte.gz": "2ce1659f85abab6798782fc0ca099813250ecaf57dc1bdbbdc496030d9a6fe3b",
    "y_dig_MNIST-idx1-ubyte.gz": "470b073476546add2baa4f2b1b8217df339a42e9e155d22b3d0c5a0807be7820",
}

Splits = tuple[tuple[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]  # (x_train, y_train), (x_test, y_test)


def cache_folder(name: str) -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "scratchnet", name).expanduser()


def fetch(url: str, file: Path, checksum: str | None) -> Path:
    """Download the file, unless it is there with this SHA-256. It appears whole and checked, or not at all."""
    import pooch  # which is slow to import

    source = pooch.create(file.parent, "", registry={file.name: checksum}, urls={file.name: url})
    try:
        return Path(source.fetch(file.name, downloader=pooch.HTTPDownloader(timeout=30)))
    except OSError as error:
        raise OSError(f"could not download {url} ({error}); check the connection, or put it at {file}") from error


def download_kannada(cache_dir: StrPath | None = None, *, base_url: str = BASE_URL) -> Path:
    """Fetch the files that the cache lacks or holds damaged, and return a folder for `read_competition`."""
    folder = Path(cache_dir or cache_folder("Kannada-MNIST")).expanduser()
    for name, checksum in CHECKSUMS.items():
        if not _is_intact(file := folder / name, checksum):
            file.unlink(missing_ok=True)
            if not _is_intact(fetch(url := f"{base_url.rstrip('/')}/{name}", file, None), checksum):
                file.unlink()
                raise ValueError(f"{url}: the download does not match its checksum, so it was not kept; try again")
    return folder


def _is_intact(file: Path, checksum: str) -> bool:
    try:
        with open_bytes(file) as stream:
            return hashlib.sha256(read_idx(stream).tobytes()).hexdigest() == checksum
    except (FileNotFoundError, ValueError):
        return False
