"""The file format: a tree of JSON values and arrays, as one .npz. Nothing in it is pickled, so reading runs nothing."""

import io
import json
import math
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any, BinaryIO

import numpy as np

from scratchnet.files import StrPath, atomic_write
from scratchnet.migrations import MIGRATIONS

FORMAT_VERSION = 2
MAX_BYTES = 4 << 30  # decoded
MANIFEST = "scratchnet.json"
ARRAY_KEY = "$array"


def write_archive(
    path: StrPath, tree: dict[str, Any], writing: Callable[[Path], AbstractContextManager[BinaryIO]] = atomic_write
) -> None:
    arrays: dict[str, Any] = {}

    def set_aside(value: object) -> object:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray) or value.dtype.hasobject:
            raise ValueError(f"Cannot save a {type(value).__name__}: only numbers, text, arrays, lists and dicts.")
        name = f"array_{len(arrays)}"
        arrays[name] = value
        return {ARRAY_KEY: name}

    manifest = json.dumps({"format_version": FORMAT_VERSION, **tree}, default=set_aside).encode()
    if len(manifest) + sum(array.nbytes for array in arrays.values()) > MAX_BYTES:
        raise ValueError(f"Cannot save {path}: it would pass the limit of {MAX_BYTES >> 30} GiB.")
    arrays[MANIFEST] = np.frombuffer(manifest, np.uint8)
    with writing(Path(path)) as file:
        np.savez(file, **arrays)


@contextmanager
def read_archive(path: StrPath, content: bytes | None = None) -> Iterator[dict[str, Any]]:
    """Yield the tree. If using it shows that parts are missing or malformed, that too is reported as damage."""
    with Path(path).open("rb") if content is None else io.BytesIO(content) as file:
        try:
            with zipfile.ZipFile(file) as archive:
                tree = _read_tree(archive)
            yield tree
        except UnusableFileError as error:
            raise ValueError(f"{path} {error}") from None
        except _DAMAGE as error:
            raise ValueError(f"{path} is damaged, or is not a scratchnet model: {error}") from error


class UnusableFileError(Exception):
    """A sound file that cannot be used. The message continues a sentence that starts with the file's name."""


_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),  # in the bytes
    *(ValueError, LookupError, TypeError, AttributeError, ArithmeticError, MemoryError),  # in the tree
)


def read_npy(stream: IO[bytes]) -> np.ndarray:
    """Unlike NumPy's own reader, it sets no memory aside for a size that the file only claims."""
    try:
        is_first_version = np.lib.format.read_magic(stream) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
        shape, fortran_order, dtype = read_header(stream)
    except (SyntaxError, TokenError, TypeError) as error:
        raise ValueError(f"an array's header is damaged ({error})") from error
    if dtype.hasobject:
        raise ValueError("an array holds pickled objects, which are never loaded; save it as numbers or as str")
    content = stream.read()  # to the end, which checks a zip's CRC
    if len(content) != math.prod(shape) * dtype.itemsize:
        raise ValueError("an array is cut off, or does not have the size that it declares")
    return np.frombuffer(content, dtype).reshape(shape, order="F" if fortran_order else "C")


def _read_tree(archive: zipfile.ZipFile) -> dict[str, Any]:
    if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
        raise UnusableFileError(f"unpacks to more than the limit of {MAX_BYTES >> 30} GiB.")

    def read_array(name: str) -> np.ndarray:
        with archive.open(f"{name}.npy") as member:
            return read_npy(member).copy()

    manifest = read_array(MANIFEST).tobytes()
    version = json.loads(manifest)["format_version"]
    if version > FORMAT_VERSION:
        raise UnusableFileError(
            f"has format version {version}, newer than this scratchnet's {FORMAT_VERSION}. Upgrade it."
        )
    loaded: dict[str, np.ndarray] = {}

    def with_arrays(node: dict[str, Any]) -> Any:
        if ARRAY_KEY not in node:
            return node
        if node[ARRAY_KEY] not in loaded:
            loaded[node[ARRAY_KEY]] = read_array(node[ARRAY_KEY])
        return loaded[node[ARRAY_KEY]]

    tree = json.loads(manifest, object_hook=with_arrays)
    for older in range(version, FORMAT_VERSION):
        MIGRATIONS[older](tree)
    return tree
