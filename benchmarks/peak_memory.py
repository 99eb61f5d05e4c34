"""The most memory that this process has held."""

import math
import sys
from pathlib import Path


def peak_mib() -> float:
    if sys.platform == "linux":  # where getrusage would include the peak of the parent process
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 2**10
    if sys.platform == "win32":  # which has no getrusage
        return math.nan
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
