"""That the benchmarks run and report. No speed is asserted."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from scratchnet.backend.cuda import generate

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)


@pytest.mark.parametrize(("device", "part"), [("gpu", "layers"), ("gpu-graph", "layers"), ("gpu-graph", "recipes")])
def test_the_gpu_check_passes_on_the_double(double, device, part):
    from gpu_check import check

    assert check(device, part)


def test_the_gpu_check_fails_on_a_wrong_kernel(double, monkeypatch, capsys):
    from gpu_check import check

    monkeypatch.setitem(generate.OF_FLOATS, np.sin, "1.001 * sin({0})")
    assert not check("gpu", "layers")
    assert [line.split()[1] for line in capsys.readouterr().out.splitlines() if "FAILED" in line] == [
        "RandomAffine",
        "Affine",
    ]


def test_an_engine_that_crashes_does_not_hide_the_others():
    from contest import Entry, contest

    entries = [Entry("scratchnet broken", "sprint", 1, device="no such device"), Entry("scratchnet", "sprint", 1)]
    results = contest(entries, ["training"], passes=2)["training"]
    assert {engine: len(result.speeds) for engine, result in results.items()} == {"scratchnet": 2}


def test_the_cpu_benchmark_prints_its_table_and_draws_its_chart(tmp_path):
    command = [sys.executable, BENCHMARKS / "cpu.py", "104", "--passes", "1", "--chart", tmp_path / "chart.png"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "Drawn networks, inference: geometric mean" in printed
    assert (tmp_path / "chart.png").exists()
