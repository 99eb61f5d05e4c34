import ctypes
import re
from importlib import metadata
from types import SimpleNamespace

import pytest

from scratchnet.backend.cuda.install import install_hint

P100, T4 = (6, 0), (7, 5)
TORCH_12, TORCH_13 = {"torch": ["nvidia-cudnn-cu12==9.10.2.21"]}, {"torch": ["nvidia-cudnn-cu13==9.20.0.48"]}


@pytest.mark.parametrize(
    ("driver", "card", "packages", "commands"),
    [
        (None, None, {}, ['install ".[cuda13]"']),
        (None, None, {"cupy-cuda12x": None}, ['install ".[cuda12]"']),
        (13000, T4, {"torch": ["sympy"]}, ['install ".[cuda13]"']),
        (12040, T4, {}, ['install ".[cuda12]"']),
        (13000, P100, {}, ['install ".[cuda12]"']),
        (13000, T4, TORCH_12, ['install ".[cuda12]"']),
        (13000, T4, TORCH_13 | {"cupy-cuda12x": []}, ["uninstall cupy-cuda12x", 'install ".[cuda13]"']),
        (12040, T4, {"cupy-cuda13x": []}, ["uninstall cupy-cuda13x", 'install ".[cuda12]"']),
    ],
)
def test_the_hint_suits_the_driver_the_card_and_pytorch(monkeypatch, driver, card, packages, commands):
    def library(name):
        if not driver:
            raise OSError(name)
        return SimpleNamespace(
            cuInit=lambda flags: 0,
            cuDriverGetVersion=lambda out: out.__setitem__(0, driver),
            cuDeviceGetAttribute=lambda out, attribute, index: out.__setitem__(0, card[attribute - 75]),
        )

    def requires(name):
        if name not in packages:
            raise metadata.PackageNotFoundError(name)
        return packages[name]

    monkeypatch.setattr(ctypes, "CDLL", library)
    monkeypatch.setattr(metadata, "requires", requires)
    hint = install_hint()
    assert re.findall(r"pip ([^,]+)", hint) == commands
    assert ("driver" in hint) == (driver is None)
