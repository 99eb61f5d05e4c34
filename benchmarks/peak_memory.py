"""The most memory that this process has held."""

import math
import os
import sys
from contextlib import suppress
from pathlib import Path


def peak_mib(with_children: bool = False) -> float:
    """Children count on Linux only: their peaks beside this process's present size, with shared memory in each."""
    if sys.platform == "linux":  # where getrusage would include the peak of the parent process
        own, children = Path("/proc/self/status").read_text(), 0.0
        for other in Path("/proc").glob("[0-9]*/status") if with_children else ():
            with suppress(OSError, IndexError):  # it has ended
                children += _mib(text, "VmHWM") if f"PPid:\t{os.getpid()}\n" in (text := other.read_text()) else 0
        return max(_mib(own, "VmHWM"), _mib(own, "VmRSS") + children)
    if sys.platform == "win32":  # which has no getrusage
        return math.nan
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def _mib(status: str, field: str) -> float:
    return int(status.split(f"{field}:")[1].split()[0]) / 2**10
