"""Files and folders, plain, gzipped or inside a zip, and errors that say which file is at fault."""

import errno
import gzip
import io
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path
from typing import IO, cast

from scratchnet.data import limits
from scratchnet.data.values import LabelUnclearError, WrongShapeError

Source = Path | zipfile.Path

# zipfile raises RuntimeError for a password or a packing method that it lacks.
_DAMAGE = (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile, RuntimeError)
_inputs: ContextVar[set[Path]] = ContextVar("inputs")


@contextmanager
def noting_inputs() -> Iterator[set[Path]]:
    """Yield a set that gathers every file that is read, or found to hold data, inside the block."""
    token = _inputs.set(set())
    try:
        yield _inputs.get()
    finally:
        _inputs.reset(token)


def note_input(source: Source) -> None:
    if isinstance(source, Path):
        _inputs.get(set()).add(source)


@contextmanager
def blaming(culprit: object) -> Iterator[None]:
    """Start the message of every complaint raised inside with the name of `culprit`."""
    try:
        yield
    except ValueError as error:
        kind = type(error) if isinstance(error, LabelUnclearError | WrongShapeError) else ValueError
        raise kind(f"{culprit}: {error}") from error
    except (*_DAMAGE, OSError) as error:
        if not isinstance(error, _DAMAGE) and error.errno != errno.EINVAL:  # EINVAL: a zip pointed outside itself
            raise
        raise ValueError(f"{culprit}: it cannot be unpacked, and may be damaged or cut off ({error})") from error


@contextmanager
def open_bytes(source: Source) -> Iterator[IO[bytes]]:
    """Yield the unpacked content of a file, and blame the file for whatever is wrong with it."""
    note_input(source)
    with blaming(source), source.open("rb") as file:
        size = file.seek(0, io.SEEK_END)
        limits.check_limit(size, limits.MAX_BYTES, "unpacked bytes")
        file.seek(0)
        yield _checked_gzip(file, size) if source.suffix.lower() == ".gz" else file


def _checked_gzip(file: IO[bytes], packed_size: int) -> IO[bytes]:
    """gzip keeps no reliable record of its size, so unpack it once to measure, which is quick beside parsing."""
    limit = min(limits.MAX_BYTES, max(limits.SMALL_BYTES, limits.MAX_GZIP_GROWTH * packed_size))
    stream = gzip.GzipFile(fileobj=file)
    while stream.read(2**18):
        limits.check_limit(stream.tell(), limit, "unpacked bytes")
    stream.seek(0)
    return cast(IO[bytes], stream)


def check_archive(archive: zipfile.ZipFile) -> None:
    limits.check_limit(sum(member.file_size for member in archive.infolist()), limits.MAX_BYTES, "unpacked bytes")


@contextmanager
def unzipped(source: Source) -> Iterator[Source]:
    """Yield a zip as a folder, or as the one thing that it holds. Yield anything else as it is."""
    if isinstance(source, Path) and not source.exists():
        raise FileNotFoundError(f"{source}: there is no such file or folder")
    if source.suffix.lower() != ".zip" or source.is_dir():
        yield source
        return
    with blaming(source):
        if not isinstance(source, Path):
            raise ValueError("it is a zip inside a zip; unpack the outer one first")
        note_input(source)
        archive = zipfile.ZipFile(source)
    with archive:
        with blaming(source):
            check_archive(archive)
        root = _Member(archive)
        inside = entries(root)
        with unzipped(inside[0] if len(inside) == 1 else root) as content:
            yield content


class _Member(zipfile.Path):
    """zipfile's own `iterdir` goes through the whole archive for each folder."""

    def iterdir(self) -> Iterator["_Member"]:
        return (_Member(self.root, name) for name in _names_by_folder(self.root)[self.at.rstrip("/")])


@lru_cache(maxsize=4)
def _names_by_folder(archive: zipfile.ZipFile) -> dict[str, list[str]]:
    names = defaultdict(list)
    for name in filter(lambda name: name.strip("/"), archive.namelist()):
        names[name.rstrip("/").rpartition("/")[0]].append(name)
    return names


def readable(path: str) -> str:
    """Bytes that are not UTF-8 are spelled out, so that it can be printed and saved."""
    return path.encode(errors="surrogateescape").decode(errors="backslashreplace")


def readable_name(source: Source) -> str:
    return readable(source.name)


def entries(folder: Source) -> list[Source]:
    """What a folder holds, by name, without the clutter that operating systems leave in it."""
    found: list[Source] = [*folder.iterdir()]
    clutter = (".", "__macosx", "thumbs.db", "desktop.ini")
    return sorted((entry for entry in found if not entry.name.lower().startswith(clutter)), key=lambda e: e.name)
