"""Writing a file so that a crash or a full disk leaves the old one whole."""

import os
import secrets
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

StrPath = str | os.PathLike[str]

STREAM_FOLDERS = (Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd"))  # /dev/stdout may lead to an open plain file
LOCK_PAUSES = (0.01, 0.03, 0.1, 0.3, 1, 1, 1, 2)  # seconds


@contextmanager
def atomic_write(path: StrPath) -> Iterator[BinaryIO]:
    """Yield a binary file that takes the place of `path` only once all of it is on disk.

    A symbolic link is followed, and the old file's permissions stay. A pipe or a device is written directly.
    """
    path = Path(path)
    try:
        old = path.stat()
    except FileNotFoundError:
        old = None
    if old and (not stat.S_ISREG(old.st_mode) or path.parent in STREAM_FOLDERS):
        with path.open("wb") as file:
            yield file
        return
    target, mode = path.resolve(), stat.S_IMODE(old.st_mode) if old else 0o666
    partial = target.with_name(f".{target.name[:50]}.{secrets.token_hex(8)}.partial")
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if old and os.name == "posix":
                with suppress(OSError):  # not every user may, and not every file system can
                    os.fchmod(file.fileno(), mode)
                    os.fchown(file.fileno(), old.st_uid, old.st_gid)
            yield file
            file.flush()
            os.fsync(file.fileno())
        when_unlocked(lambda: partial.replace(target))
    finally:
        partial.unlink(missing_ok=True)


def when_unlocked(change: Callable[[], object]) -> None:
    """Windows refuses to replace or delete a file while another process, such as a virus scanner, has it open."""
    for pause in LOCK_PAUSES:
        with suppress(PermissionError):
            change()
            return
        time.sleep(pause)
    change()
