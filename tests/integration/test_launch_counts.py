"""A training step's budget, counted under the real CuPy on a hollow card."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

T4, H100 = "7.5", "9.0"
BESIDE_A_GRAPH = 3  # launches for the batch's row numbers and the running scores

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the hollow card relies on Linux's calling convention")


def counted(*arguments):
    command = [sys.executable, Path(__file__).with_name("count_launches.py"), *arguments, "--json"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize(
    ("recipe", "card", "launches", "gflop"), [("wide5", T4, 130, 14), ("deep9", T4, 400, 70), ("wide5", H100, 100, 41)]
)
def test_a_step_keeps_to_its_budget_and_is_replayed_as_one_graph(recipe, card, launches, gflop):
    counts = counted(recipe, card)
    uncaptured, replayed = counts["uncaptured"], counts["default"]
    assert 0 < sum(uncaptured["launches"].values()) <= launches
    assert 0 < uncaptured["flop"] <= gflop * 1e9
    assert ("im2col" in uncaptured["launches"]) or card == T4
    assert (counts["faults"], counts["warnings"], uncaptured["stalls"], replayed["stalls"]) == ([], [], {}, {})
    assert replayed["launches"].get("graph") == 1
    assert sum(replayed["launches"].values()) <= 1 + BESIDE_A_GRAPH


def test_without_nvmath_steps_run_uncaptured_after_one_warning():
    counts = counted("wide5", T4, "--without-nvmath")
    assert ["nvmath" in warning for warning in counts["warnings"]] == [True]
    assert counts["default"] == counts["uncaptured"]
    assert (counts["faults"], counts["default"]["stalls"]) == ([], {})
