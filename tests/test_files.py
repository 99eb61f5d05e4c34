import os
import stat
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import assert_same_weights, blobs, small_cnn

import scratchnet as sn
from scratchnet.files import atomic_write

posix = pytest.mark.skipif(os.name != "posix", reason="needs pipes, links and modes")


def write(path, content):
    with atomic_write(path) as file:
        file.write(content)


@posix
def test_a_pipe_is_written_through(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        small_cnn().save(pipe)  # it fits in the pipe's buffer
        (tmp_path / "model.npz").write_bytes(reader.read())
    assert pipe.is_fifo()
    assert_same_weights(sn.load_model(tmp_path / "model.npz"), small_cnn())


@posix
def test_an_open_descriptor_is_written_through(tmp_path):
    with (tmp_path / "out").open("w+b") as file:
        write(f"/dev/fd/{file.fileno()}", b"new")
        file.seek(0)
        assert file.read() == b"new"


@posix
def test_a_link_is_followed_even_to_a_new_file(tmp_path):
    (link := tmp_path / "link").symlink_to("target")
    for content in (b"first", b"second"):
        write(link, content)
        assert (link.is_symlink(), (tmp_path / "target").read_bytes()) == (True, content)


@posix
@pytest.mark.parametrize("mode", [0o600, 0o666, None])
def test_the_mode_stays_also_while_writing(tmp_path, mode):
    (tmp_path / "usual").touch()
    if mode:
        (tmp_path / "out").touch()
        (tmp_path / "out").chmod(mode)
    with atomic_write(tmp_path / "out") as file:
        during = os.fstat(file.fileno()).st_mode
    expected = mode or stat.S_IMODE((tmp_path / "usual").stat().st_mode)
    assert stat.S_IMODE(during) == stat.S_IMODE((tmp_path / "out").stat().st_mode) == expected


def test_two_threads_saving_to_one_path_leave_either_model_whole(tmp_path, monkeypatch):
    models, both_written = [small_cnn(seed=seed) for seed in (0, 1)], threading.Barrier(2)
    monkeypatch.setattr("os.fsync", lambda _: both_written.wait(60))
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda model: model.save(tmp_path / "model.npz"), models))
    loaded = sn.load_model(tmp_path / "model.npz")
    assert_same_weights(loaded, next(model for model in models if model.seed == loaded.seed))
    assert len(list(tmp_path.iterdir())) == 1


def lock(monkeypatch, function, attempts):
    """Makes os.`function` refuse checkpoint.npz at first, as Windows does while another process has it open."""
    real, refusals = getattr(os, function), [PermissionError(13, "Access is denied")] * attempts

    def locked(*paths):
        if str(paths[-1]).endswith("checkpoint.npz") and refusals:
            raise refusals.pop()
        real(*paths)

    monkeypatch.setattr(os, function, locked)
    monkeypatch.setattr("time.sleep", lambda _: None)
    return refusals


@pytest.mark.parametrize("function", ["replace", "unlink"])
def test_a_run_survives_a_brief_lock_on_its_checkpoint(tmp_path, monkeypatch, function):
    refusals = lock(monkeypatch, function, 3)
    small_cnn().fit(*blobs(6), epochs=2, verbose=0, callbacks=[sn.callbacks.BackupAndRestore(tmp_path)])
    assert refusals == list(tmp_path.iterdir()) == []


def test_a_lasting_lock_is_an_error_and_leaves_the_old_file(tmp_path, monkeypatch):
    write(tmp_path / "checkpoint.npz", b"old")
    lock(monkeypatch, "replace", 1000)
    with pytest.raises(PermissionError):
        write(tmp_path / "checkpoint.npz", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
