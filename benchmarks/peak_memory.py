"""The most memory that this process has held."""

import math
import os
import sys
from contextlib import suppress
from pathlib import Path


def peak_mib(with_children: bool = False) -> float:
    """Children count on Linux only, and memory that is shared with them counts for each."""
    if sys.platform == "linux":  # where getrusage would include the peak of the parent process
        statuses = [Path("/proc/self/status").read_text()]
        for other in Path("/proc").glob("[0-9]*/status") if with_children else ():
            with suppress(OSError):  # it has ended
                statuses += [text] if f"PPid:\t{os.getpid()}\n" in (text := other.read_text()) else []
        return sum(int(text.split("VmHWM:")[1].split()[0]) for text in statuses if "VmHWM:" in text) / 2**10
    if sys.platform == "win32":  # which has no getrusage
        return math.nan
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
