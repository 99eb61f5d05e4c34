"""Worker processes give the threads' results, and leave nothing behind."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from helpers import Scale, assert_same_weights, blobs, normal, small_cnn

import scratchnet as sn
from scratchnet import layers
from scratchnet.backend.cpu import processes
from scratchnet.engine import crew

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="looks into /proc")


@pytest.fixture
def teams(monkeypatch):
    """Every run gets processes from its third step on. Returns the teams that have started."""
    started = []

    def start(size):
        started.append(team := processes.Team(size))
        while not team.ready and team._workers[0].poll() is None:
            time.sleep(0.01)
        return team

    monkeypatch.setattr(crew, "PROCESS_SECONDS", 0)
    monkeypatch.setattr(crew, "Team", start)
    monkeypatch.setattr(crew, "VALUES_PER_COPY", 0)
    return started


def have_ended(teams):
    return all(worker.poll() is not None for team in teams for worker in team._workers)


class AtStep(sn.callbacks.Callback):
    def __init__(self, step, action):
        self.step, self.action = step, action

    def on_train_batch_begin(self, batch, logs):
        if self.model.steps_taken == self.step:
            self.action(self.model)


def halve(model):
    model.set_weights([weight / 2 for weight in model.get_weights()])


@pytest.mark.parametrize(("count", "by_rows"), [(2, True), (3, True), (3, False)])
def test_they_give_the_threads_results_bit_for_bit(workers, tiny_blocks, request, count, by_rows):
    def train():
        model, (x, y) = small_cnn(sn.optimizers.Nadam(0.01, clipnorm=0.1) if count == 2 else None), blobs(70)
        kernel, callbacks = model.layers[-1].kernel, [AtStep(5, halve), sn.callbacks.ReduceLROnPlateau(patience=0)]
        history = model.fit(x, y, 8, 3, 0, callbacks, validation_split=0.2, class_weight={0: 2}).history
        assert model.layers[-1].kernel is kernel
        steps = [model.train_on_batch(x[:9], y[:9]) for _ in range(4)]
        return model, history, steps, model.predict(x, 8, verbose=0)

    workers(count, by_rows)
    expected = train()
    teams = request.getfixturevalue("teams")
    actual = train()
    assert [team.programs > 0 for team in teams] == [True, True]
    assert_same_weights(actual[0], expected[0])
    np.testing.assert_equal(actual[1:], expected[1:])
    del actual
    assert have_ended(teams[:1])


@pytest.mark.parametrize("by_rows", [True, False])
def test_transform_convolutions_too(workers, request, by_rows):
    def predictions():
        sn.utils.set_random_seed(0)
        model = sn.Sequential([sn.Input((14, 14, 64)), layers.Conv2D(128, 5, padding="same")])
        return model.predict(normal(128, 14, 14, 64), 32, verbose=0)

    workers(2, by_rows)
    expected, teams = predictions(), request.getfixturevalue("teams")
    np.testing.assert_array_equal(predictions(), expected)
    assert teams[0].programs == 1


def test_steps_with_fewer_and_with_more_workers_than_the_first(workers, request):
    def predictions():
        model, x = small_cnn(), blobs(8)[0]
        return [model.predict(x[:rows], verbose=0) for rows in (3, 3, 3, 2, 3, 4, 2)]

    workers(4)
    request.getfixturevalue("monkeypatch").setattr(crew, "isqrt", lambda values: round(values / one_row))
    with small_cnn().engine() as engine:
        one_row = sum(engine._sizes) / crew.THREAD_VALUES
    expected, teams = predictions(), request.getfixturevalue("teams")
    np.testing.assert_equal(predictions(), expected)
    assert [(team.size, team.programs) for team in teams] == [(3, 2)]


def test_a_short_fit_starts_none(workers, teams, monkeypatch):
    monkeypatch.setattr(crew, "PROCESS_SECONDS", 1000)
    workers(2)
    small_cnn().fit(*blobs(), 8, verbose=0)
    assert teams == []


def test_a_users_untraced_layer_stays_on_threads(workers, teams):
    workers(2)
    model = small_cnn()
    model.layers.insert(1, Scale())
    model.fit(*blobs(), 8, verbose=0)
    assert teams == []


def test_threads_go_on_if_processes_cannot_start(workers, teams, monkeypatch):
    workers(2)
    monkeypatch.setattr(processes, "SERVE", "raise SystemExit")
    assert small_cnn().fit(*blobs(), 8, 3, 0).history["accuracy"][-1] > 0.9
    assert [team.programs for team in teams] == [0]


def test_a_dead_worker_is_an_error_and_the_run_resumes_exactly(workers, teams, tmp_path):
    def train(folder, *callbacks):
        model = small_cnn()
        model.fit(*blobs(32), 8, 3, 0, [*callbacks, sn.callbacks.BackupAndRestore(tmp_path / folder)])
        return model

    workers(3)
    with pytest.raises(ChildProcessError, match="worker process has died"):
        train("broken", AtStep(6, lambda model: teams[0]._workers[0].kill()))
    assert have_ended(teams)
    assert_same_weights(train("broken"), train("unbroken"))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_leaves_its_parents_workers_alone(workers, teams):
    workers(2)
    model, x = small_cnn(), blobs(32)[0]
    expected = model.predict(x, 8, verbose=0)
    if (child := os.fork()) == 0:
        os._exit(not np.array_equal(model.predict(x[::-1], 8, verbose=0)[::-1].round(4), expected.round(4)))
    assert os.waitpid(child, 0)[1] == 0
    np.testing.assert_array_equal(model.predict(x, 8, verbose=0), expected)


UNGUARDED_SCRIPT = """
import signal, sys
from contextlib import nullcontext
from helpers import blobs, small_cnn, sn
from scratchnet.engine import crew, engine

engine.claim_cores, crew.THREAD_VALUES, crew.VALUES_PER_COPY = lambda: nullcontext(2), 1e-9, 0
signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs inherit it as ignored


class Tell(sn.callbacks.Callback):
    def on_epoch_end(self, epoch, logs):
        if (team := self.run.engine._crew.team) and team.programs:
            print(team._workers[0].pid, flush=True)
            if sys.argv[1] == "idle":
                input()


small_cnn().fit(*blobs(), 8, 10**6, 0, [Tell()])
"""


def started(state):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command, folder = [sys.executable, "-c", UNGUARDED_SCRIPT, state], Path(__file__).parents[1]
    script = subprocess.Popen(command, cwd=folder, text=True, start_new_session=True, **pipes)
    return script, Path("/proc", script.stdout.readline().strip())


def state_of(process):
    try:
        return (process / "stat").read_text().split()[2]
    except (FileNotFoundError, ProcessLookupError):
        return "Z"


def comes_to(process, state):
    return any(state_of(process) == state or time.sleep(0.05) for _ in range(400))


@on_linux
@pytest.mark.parametrize("how", ["SIGINT", "SIGKILL"])
def test_ctrl_c_and_kill_leave_no_process_or_file(how):
    script, worker = started("busy")
    files = [link.readlink() for link in (worker / "fd").iterdir()]
    assert [file for file in files if file.exists() and file != Path(os.devnull)] == []
    os.killpg(script.pid, getattr(signal, how))
    assert ("KeyboardInterrupt" in script.communicate(timeout=60)[1]) == (how == "SIGINT")
    assert comes_to(worker, "Z")


@on_linux
def test_an_idle_worker_sleeps():
    script, worker = started("idle")
    assert comes_to(worker, "S")
    assert {state_of(worker) for _ in range(200)} == {"S"}
    script.kill()
    script.communicate()
