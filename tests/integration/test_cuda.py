"""The kernels under NVIDIA's compiler and under sanitizers. No GPU is needed."""

import os
import subprocess
import sys
from itertools import product
from pathlib import Path

import numpy as np
from helpers import normal, run_layer, small_cnn
from integration import nvrtc12 as nvrtc
from simulated_gpu import kernels
from simulated_gpu.arrays import wrapped

from scratchnet.backend import get_device
from scratchnet.backend.cuda import generate, launch
from scratchnet.backend.device import COPY, WHERE, Instruction, Stretch
from scratchnet.gradient_check.samples import SAMPLE_BATCH, one_of_each

TESTS = Path(__file__).parents[1]
PLANTED_OVERRUN = """
import sys, simulated_gpu
sys.modules.update(simulated_gpu.modules())
from scratchnet.backend.cuda import launch
cupy = sys.modules["cupy"]
launch.im2col(launch.Window.over((2, 2), (1, 1), (1, 1), "valid"), cupy.ones((2, 1, 1, 1)), cupy.ones((4, 1)))
"""


def test_every_kernel_compiles(double, monkeypatch):
    """Those of every layer, a whole training step and every formula, and the written ones."""
    sources, compile_ = [launch.source(np.dtype(dtype)) for dtype in "fd"], kernels._compiled
    monkeypatch.setattr(kernels, "_compiled", lambda code: sources.append(code) or compile_(code))
    launch._generated.cache_clear()
    for dtype in (np.float32, np.float64):
        for layer in one_of_each():
            run_layer(layer, normal(*SAMPLE_BATCH, dtype=dtype), device="gpu", fast=True)
        small_cnn(device="gpu", dtype=dtype).train_on_batch(normal(40, 8, 8, 1), np.arange(40) % 3)
        device, functions = get_device("gpu"), (generate.FORMULAS | generate.OF_FLOATS).keys() - {COPY, WHERE}
        x, on_floats = device.xp.ones(3, dtype=dtype), [f for f in functions if any(t[0] == "f" for t in f.types)]
        device.calls([Stretch((3,), [Instruction(function, [x] * function.nin, x) for function in on_floats])])
    generated = launch.PROLOGUE + "".join(code.removeprefix(launch.PROLOGUE) for code in sources if "fused" in code)
    assert generated.count("KERNEL fused") > 100
    for code, architecture in product([*sources[:2], generated], ["sm_60", "sm_75", "sm_90"]):
        program = nvrtc.createProgram(code, "kernels.cu", [], [])
        try:
            nvrtc.compileProgram(program, [f"-arch={architecture}", "-std=c++17"])
        finally:
            assert "kernels.cu" not in nvrtc.getProgramLog(program)  # no error or warning about our code
        binary, names = nvrtc.getCUBIN(program), [name for name, _, _ in kernels.KERNEL.findall(code)]
        assert len(names) == code.count("\nKERNEL ")
        assert all(f".text.{name}\0".encode() in binary for name in names)


def sanitized(*arguments):
    libraries = [
        subprocess.check_output(["g++", f"-print-file-name={name}.so"], text=True).strip()
        for name in ("libasan", "libstdc++")
    ]
    environment = {"LD_PRELOAD": " ".join(libraries), "ASAN_OPTIONS": "detect_leaks=0", "PYTHONPATH": str(TESTS)}
    return subprocess.run([sys.executable, *arguments], env=os.environ | environment, capture_output=True, text=True)


def test_no_kernel_touches_memory_outside_its_arrays():
    result = sanitized("-m", "pytest", "-qs", "-k", "not real_gpu", TESTS / "backend/test_kernels.py")
    assert result.returncode == 0, result.stdout + result.stderr
    assert "skipped" not in result.stdout


def test_the_sanitizer_catches_a_planted_overrun():
    assert "heap-buffer-overflow" in sanitized("-c", PLANTED_OVERRUN).stderr


def test_indices_reach_past_two_to_the_thirty_two(double):
    rows = np.zeros((5, 2**30 + 1), bool)  # pages that are never written cost nothing
    (call,) = get_device("gpu").calls([Stretch((5, 3), [Instruction(COPY, [np.True_], wrapped(rows[:, :3]))])])
    call()
    assert rows[:, :4].tolist() == [[True, True, True, False]] * 5
