"""Real MPI ranks on this machine."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from competitions import EXAMPLES, QUICKLY, write_competition
from helpers import assert_same_weights
from simulated_gpu import card

import scratchnet as sn
from scratchnet.backend import get_device
from scratchnet.backend.cluster import ALONE

SCRIPT = Path(__file__).with_name("mpi_fit.py")
KILLED_IN_SECOND_EPOCH = """
import os, runpy, sys, scratchnet as sn
def die(self, batch, logs):
    if (self.run.next_epoch, batch) == (1, 1) and os.environ["PMI_RANK"] == "1":
        os.kill(os.getpid(), 9)
sn.callbacks.BackupAndRestore.on_train_batch_begin = die
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""
NOTING_CARDS = """
import pathlib, sys, simulated_gpu, scratchnet as sn
from helpers import blobs, small_cnn
sys.modules.update(simulated_gpu.modules())
card, used, launch = simulated_gpu.card, set(), simulated_gpu.card.launch
card.spec.cards, card.launch = 2, lambda work: (used.add(card.spec.in_use), launch(work))
model = small_cnn(device="gpu")  # before MPI starts
with sn.mpi.world() as cluster:
    model.fit(*blobs(6), 6, verbose=0, cluster=cluster)
    pathlib.Path(str(cluster.rank)).write_text(str(used))
"""


def mpiexec(*programs, options=()):
    """One rank for each (folder, arguments)."""
    command = [Path(sys.executable).with_name("mpiexec"), *options]
    for folder, arguments in programs:
        command += ["-n", "1", "-wdir", folder, sys.executable, *map(str, arguments), ":"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, SCRIPT.parents[1:3]))}
    return subprocess.run(command[:-1], capture_output=True, text=True, timeout=120, env=environment)


@pytest.mark.parametrize(("device", "threads"), [("cpu", (1, 1)), ("cpu", (2, 1, 2)), ("gpu", (1, 1))])
def test_ranks_match_one_process(tmp_path, device, threads):
    result = mpiexec(*((tmp_path, [SCRIPT, tmp_path, device, count]) for count in threads))
    assert result.returncode == 0, result.stderr
    alone = runpy.run_path(str(SCRIPT))["fit"]("cpu", ALONE)
    for rank in range(len(threads)):
        model = sn.load_model(tmp_path / f"{rank}.npz")
        assert_same_weights(model, alone, 1e-7)
        np.testing.assert_allclose(list(model.metadata.values()), list(alone.metadata.values()), 1e-7)


def test_ranks_that_are_given_a_port_join(tmp_path):
    script = "import scratchnet as sn\nwith sn.mpi.world() as cluster: assert cluster.size == 2"
    result = mpiexec(*[(tmp_path, ["-c", script])] * 2, options=["-pmi-port"])
    assert result.returncode == 0, result.stderr


def test_a_failing_rank_ends_the_job(tmp_path):
    result = mpiexec(*[(tmp_path, [SCRIPT, tmp_path, "cpu", 1, 1])] * 2)
    assert result.returncode != 0
    assert "planted failure" in result.stderr


@pytest.mark.parametrize("folds", [(), ("--folds", "3")])
def test_the_example_resumes_after_a_rank_is_killed_and_only_the_first_writes(tmp_path, folds):
    data, first, second = write_competition(tmp_path / "data"), tmp_path / "first", tmp_path / "second"
    first.mkdir()
    second.mkdir()

    def train(out, *extra, runner=()):
        arguments = [*runner, EXAMPLES / "train_kannada.py", "--data", data, "--out", out, "--epochs", 3, *QUICKLY]
        return mpiexec(*((folder, [*arguments, *folds, *extra]) for folder in (first, second)))

    assert train("out", runner=("-c", KILLED_IN_SECOND_EPOCH)).returncode != 0
    assert list(first.glob("out/checkpoints/*/checkpoint.npz"))
    refused = train("out")
    assert (refused.returncode != 0, "already holds a run" in refused.stderr) == (True, True)
    for result in (train("out", "--resume"), train("unbroken")):
        assert (result.returncode, result.stdout.count("Results are in")) == (0, 1), result.stderr
    assert_same_weights(*(sn.load_model(first / out / "model.npz") for out in ("out", "unbroken")))
    assert len(pd.read_csv(first / "out/history.csv")) == (9 if folds else 3)
    assert list(second.iterdir()) == []


@pytest.mark.parametrize("options", [(), ("-pmi-port",)])
def test_ranks_take_the_cards_in_turn_before_they_launch_anything(tmp_path, options):
    result = mpiexec(*[(tmp_path, ["-c", NOTING_CARDS])] * 3, options=options)
    assert result.returncode == 0, result.stderr
    assert [(tmp_path / str(rank)).read_text() for rank in range(3)] == ["{0}", "{1}", "{0}"]


@pytest.mark.parametrize(
    ("variables", "chosen"),
    [({"SLURM_LOCALID": "2"}, 2), ({"SLURM_LOCALID": "2", "OMPI_COMM_WORLD_LOCAL_RANK": "5"}, 1), ({}, 3)],
)
def test_the_innermost_launcher_chooses_the_card_and_without_one_the_user(double, monkeypatch, variables, chosen):
    monkeypatch.setattr(card.spec, "cards", 4)
    monkeypatch.setattr(card.spec, "in_use", 3)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    get_device("gpu")
    assert card.spec.in_use == chosen
