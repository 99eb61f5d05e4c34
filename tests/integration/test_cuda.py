"""The kernels under NVIDIA's compiler and under sanitizers. No GPU is needed."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from cupy.cuda import nvrtc
from simulated_gpu.arrays import ndarray
from simulated_gpu.kernels import KERNEL

from scratchnet.backend import solo_step
from scratchnet.backend.cuda.launch import launch, source
from scratchnet.backend.random import bernoulli_limit, random_factors

TESTS = Path(__file__).parents[1]
PLANTED_OVERRUN = """
import numpy as np, simulated_gpu
from scratchnet.backend.cuda.launch import source
cupy = simulated_gpu.modules()["cupy"]
kernel = cupy.RawModule(code=source(np.dtype("float32"))).get_function("uniform")
kernel((1, 1), (8, 1), (np.int32(1), np.int32(7), np.uint64(0), np.uintp(0), np.int64(0), cupy.ones(6, dtype="f")))
"""


@pytest.mark.parametrize("architecture", ["sm_60", "sm_75", "sm_90"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_every_kernel_compiles(architecture, dtype):
    code = source(np.dtype(dtype))
    program = nvrtc.createProgram(code, "kernels.cu", [], [])
    try:
        nvrtc.compileProgram(program, [f"-arch={architecture}", "-std=c++17"])
    finally:
        assert "kernels.cu" not in nvrtc.getProgramLog(program)  # no error or warning about our code
    binary, names = nvrtc.getCUBIN(program), [name for name, _, _ in KERNEL.findall(code)]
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


def test_indices_reach_past_two_to_the_thirty_one(double):
    """Only the first 64 columns of each row run."""
    step, pixels, columns = solo_step(1, device="gpu"), 2**11 + 1, 2**20
    out = ndarray(np.zeros((pixels, columns), bool))  # pages that are never written cost nothing
    place = np.uint64(0), None, np.int64(0)
    launch(step, "bernoulli", (1, 7), (64, 1), pixels, columns, *place, bernoulli_limit(0.5), out)
    of_pixel, of_column = random_factors(np, 0, np.uint64(0), range(1), pixels, 64)
    np.testing.assert_equal(step.device.to_host(out[:, :64]), of_pixel * of_column <= bernoulli_limit(0.5))
