"""Which CuPy package suits this machine."""

import ctypes
import re
import sys
from importlib import metadata

CUDA_VERSIONS = (12, 13)  # that have an extra
OLDEST_CARD_OF_CUDA_13 = (7, 5)
CAPABILITY_ATTRIBUTES = (75, 76)  # major and minor


def install_hint() -> str:
    """One line of advice, for when no GPU works."""
    installed = [version for version in CUDA_VERSIONS if _requirements(f"cupy-cuda{version}x") is not None]
    newest = _newest_for_card()
    wanted = min(next(filter(None, [_of_pytorch(), *installed]), CUDA_VERSIONS[-1]), newest or CUDA_VERSIONS[-1])
    commands = [f"pip uninstall cupy-cuda{version}x" for version in installed if installed != [wanted]]
    commands.append(f'pip install ".[cuda{wanted}]"')
    needs = f"cupy-cuda{wanted}x" if newest else f"an NVIDIA card, its driver and cupy-cuda{wanted}x"
    return f"This needs {needs}. In the scratchnet checkout, run: {', then '.join(commands)}"


def _requirements(package: str) -> list[str] | None:
    try:
        return metadata.requires(package) or []
    except metadata.PackageNotFoundError:
        return None


def _of_pytorch() -> int | None:
    """PyTorch pins NVIDIA's libraries, so CuPy must be for the same CUDA."""
    found = re.search(r"-cu(1[23])\b", " ".join(_requirements("torch") or ()))
    return int(found[1]) if found else None


def _newest_for_card() -> int | None:
    """The newest CUDA that both the driver and the first card take, or None without them."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    if driver.cuInit(0):
        return None
    version, major, minor = (ctypes.pointer(ctypes.c_int()) for _ in range(3))
    driver.cuDriverGetVersion(version)
    for number, attribute in zip((major, minor), CAPABILITY_ATTRIBUTES, strict=True):
        driver.cuDeviceGetAttribute(number, attribute, 0)
    return 13 if version[0] >= 13000 and (major[0], minor[0]) >= OLDEST_CARD_OF_CUDA_13 else 12
