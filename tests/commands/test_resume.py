import errno
import hashlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from competitions import QUICKLY, assert_same_run, bands, refusal, run, write_competition, write_pictures
from PIL import Image

import scratchnet as sn
from scratchnet.experiments import validation
from scratchnet.experiments.experiment import _Stopwatch

pytestmark = pytest.mark.usefixtures("no_report")


def training(data, out, *extra):
    return ["train", "--data", str(data), "--out", out, "--epochs", "4", *QUICKLY, *extra]


@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
@pytest.mark.parametrize(("signal_name", "fold"), [("SIGKILL", 2), ("SIGINT", 1)])
def test_a_stopped_process_resumes_to_the_weights_of_an_unbroken_run(data, capsys, signal_name, fold):
    arguments = training(data, "out", "--folds", "2", "--refit")
    with subprocess.Popen(
        [sys.executable, "-m", "scratchnet", *arguments],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # background jobs inherit it as ignored
    ) as process:
        while not Path(f"out/checkpoints/fold-{fold}/checkpoint.npz").exists():
            assert process.poll() is None
            time.sleep(0.002)
        process.send_signal(signal.SIGSTOP)
        while_running = refusal(capsys, [*arguments, "--resume"])
        process.send_signal(getattr(signal, signal_name))
        process.send_signal(signal.SIGCONT)
        last_words = process.communicate()[1]
    assert "under way" in while_running
    assert process.returncode == (130 if signal_name == "SIGINT" else -9)
    assert ("--resume" in last_words) == (signal_name == "SIGINT")
    begun = len(list(Path("out").glob("checkpoints/*/checkpoint.npz")))
    run(*arguments, "--resume")
    resumed = capsys.readouterr().out
    run(*training(data, "unbroken", "--folds", "2", "--refit"))
    assert_same_run("out", "unbroken")
    assert resumed.count("Epoch 1/") == capsys.readouterr().out.count("Epoch 1/") - begun


def test_a_full_disk_leaves_the_last_good_checkpoint(data, capsys, monkeypatch):
    def sync_until_full(descriptor):
        if Path("out/checkpoints/fold-1/checkpoint.npz").exists():
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", sync_until_full)
        assert "No space left" in refusal(capsys, training(data, "out"))
    run(*training(data, "out", "--resume"))
    assert "Epoch 1/" not in capsys.readouterr().out
    run(*training(data, "unbroken", "--resume"))
    assert "starting afresh" in capsys.readouterr().out
    assert_same_run("out", "unbroken")


def test_a_finished_run_is_kept_and_trains_no_more(data, capsys):
    run(*training(data, "out"))
    before = {path: path.read_bytes() for path in Path("out").glob("[!.]*.*")}
    other = write_competition(Path("other"), rows=63)
    assert "already holds a run" in refusal(capsys, training(data, "out"))
    assert "lr was 0.001 and is now 0.5" in refusal(capsys, training(data, "out", "--resume", "--lr", "0.5"))
    assert "data was" in refusal(capsys, training(other, "out", "--resume"))
    run(*training(data, "out", "--resume"))
    assert "Epoch 4/" not in capsys.readouterr().out
    assert {path: path.read_bytes() for path in before} == before


def test_resume_without_out_takes_the_latest_run(data, capsys):
    for extra in (("--seed", "1"), (), ("--resume",)):
        run("train", "--data", data, "--epochs", 1, *QUICKLY, *extra)
    assert len(list(Path("runs").iterdir())) == 2
    assert f"Resuming the run in {max(Path('runs').iterdir())}" in capsys.readouterr().out


@pytest.mark.parametrize("kind", ["writers", "pictures"])
def test_a_run_begun_under_other_defaults_goes_on_under_those(data, capsys, monkeypatch, kind):
    checksum = hashlib.sha256(bands(60)[0].tobytes()).hexdigest()
    monkeypatch.setitem(validation.CHECKSUMS, "X_kannada_MNIST_train-idx3-ubyte.gz", checksum)
    if kind == "pictures":
        digits = iter(sn.data.generated_digits(60).images[..., 0])
        data = write_pictures("pictures", lambda *_: Image.fromarray(next(digits)), 60)
    common = ("train", "--data", data, "--recipe", "classic5")
    former = ("--epochs", 12, "--batch-size", 64, "--group-size", 0, "--pictures", "photos")
    monkeypatch.setattr(validation, "KANNADA_ROWS_PER_WRITER", 6)
    run(*common, *former, "--out", "unbroken")
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="130"):
        patch.setattr(_Stopwatch, "on_epoch_end", interrupt_third(_Stopwatch.on_epoch_end))
        run(*common, *former, "--out", "out")
    capsys.readouterr()
    run(*common, "--out", "out", "--resume")
    assert capsys.readouterr().out.count("Epoch 3/12") == 1
    assert_same_run("out", "unbroken")


def interrupt_third(on_epoch_end):
    def interrupting(self, epoch, logs):
        if epoch == 2:
            raise KeyboardInterrupt
        on_epoch_end(self, epoch, logs)

    return interrupting
