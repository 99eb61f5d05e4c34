"""That the benchmarks run and report. No speed is asserted."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from scratchnet.backend.cuda import generate
from scratchnet.backend.device import Instruction, Stretch, Temporary

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)


@pytest.mark.parametrize(("device", "part"), [("gpu-graph", "layers"), ("gpu", "recipes")])
def test_the_gpu_check_passes_on_the_double(double, device, part):
    from gpu_check import check

    assert check(device, part)


def test_the_gpu_check_fails_on_a_wrong_kernel(double, monkeypatch, capsys):
    from gpu_check import check

    monkeypatch.setitem(generate.OF_FLOATS, np.sin, "1.001 * sin({0})")
    assert not check("gpu", "layers", {"Tanh", "RandomAffine", "Affine"})
    assert [line.split()[1] for line in capsys.readouterr().out.splitlines() if "FAILED" in line] == [
        "RandomAffine",
        "Affine",
    ]


def test_an_engine_that_crashes_does_not_hide_the_others():
    from contest import Entry, contest

    entries = [Entry("scratchnet broken", "sprint", 1, device="no such device"), Entry("scratchnet", "sprint", 1)]
    results = contest(entries, ["training"], passes=2)["training"]
    assert {engine: len(result.speeds) for engine, result in results.items()} == {"scratchnet": 2}


def run_tiny(script, folder, *options, **variables):
    paths = os.pathsep.join(map(str, [folder, BENCHMARKS, BENCHMARKS.parent, BENCHMARKS.parent / "tests"]))
    command = [sys.executable, script, "--tiny", "--chart", folder / "chart.png", *options]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables | {"PYTHONPATH": paths})
    assert result.returncode == 0, result.stdout + result.stderr
    assert (folder / "chart.png").exists()
    return result.stdout


def numbers_in_rows(printed):
    """How many each row of speeds has."""
    return [len(cells.split()) for cells in re.findall(r"(?:training|inference)([\d,. ]+)$", printed, re.MULTILINE)]


def test_devices_checks_counts_and_times_the_simulated_card(double, tmp_path):
    printed = run_tiny(Path(__file__).with_name("devices_simulated.py"), tmp_path, "--no-peers")
    assert "The GPU agrees with the CPU." in printed
    assert all(map(float, re.search(r"^sprint +(\d+) +([\d.]+) +(\d+)$", printed, re.MULTILINE).groups()))
    assert numbers_in_rows(printed) == [3] * 6


def test_devices_gives_the_cpu_half_with_no_card_no_pytorch_and_no_resource_module(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules.update(torch=None, cupy=None, resource=None)")
    printed = run_tiny(BENCHMARKS / "devices.py", tmp_path)
    assert "CPU half only" in printed
    assert "--device" not in printed
    assert numbers_in_rows(printed) == [1] * 6


def test_pytorch_joins_devices_for_the_recipes(tmp_path):
    printed = run_tiny(BENCHMARKS / "devices.py", tmp_path, "champion", CUDA_VISIBLE_DEVICES="")
    assert numbers_in_rows(printed) == [2] * 2 + [1] * 4


def test_every_kind_of_layer_has_a_network_that_trains():
    from networks import layer_kinds, network

    for name in layer_kinds():
        model = network(f"layer {name}").model
        assert np.isfinite(model.train_on_batch(np.ones((2, 28, 28, 1)), np.arange(2))).all()


def test_the_cost_of_work_is_what_its_shapes_say(double):
    from step_cost import cost_of

    cupy, between = sys.modules["cupy"], Temporary(np.dtype("f"))
    a, b, out, row = (cupy.ones(shape, dtype="f") for shape in [(7, 2, 3), (7, 3, 5), (7, 2, 5), 5])
    assert cost_of([(a, b, out)]) == {"flop": 2 * 7 * 2 * 3 * 5, "bytes": 4 * (42 + 105 + 70)}
    add = Instruction(np.add, [out, cupy.broadcast_to(row, out.shape)], between)
    double_it = Instruction(np.multiply, [between, np.float32(2)], out)
    assert cost_of(Stretch(out.shape, [add, double_it])) == {"bytes": 4 * (70 + 5)}


def test_the_cpu_benchmark_prints_its_table_and_draws_its_chart(tmp_path):
    command = [sys.executable, BENCHMARKS / "cpu.py", "104", "--passes", "1", "--chart", tmp_path / "chart.png"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "Drawn networks, inference: geometric mean" in printed
    assert (tmp_path / "chart.png").exists()


def test_the_scaling_table_is_printed():
    command = [sys.executable, BENCHMARKS / "scaling.py", "sprint", "--seconds", "0", "--passes", "1"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert all(map(float, re.search(r"^sprint +(\S+) +(\S+) +(\S+) +(\S+)$", printed, re.MULTILINE).groups()))
