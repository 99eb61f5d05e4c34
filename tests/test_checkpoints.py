import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_same_weights, blobs, small_cnn

import scratchnet as sn
from scratchnet.callbacks import BackupAndRestore, Callback, EarlyStopping, ReduceLROnPlateau


class InEpoch(Callback):
    """Calls `action(model)` in the middle of one epoch."""

    def __init__(self, epoch, action):
        self.epoch, self.action = epoch, action

    def on_epoch_begin(self, epoch, logs):
        self.now = epoch

    def on_train_batch_begin(self, batch, logs):
        if (self.now, batch) == (self.epoch, 1):
            self.action(self.model)


def interrupt(model):
    raise KeyboardInterrupt


def train(folder, *extra, epochs=4, model=None, data=None, batch_size=16, patience=9, keep=True):
    model = model or small_cnn()
    callbacks = [
        BackupAndRestore(folder, delete_checkpoint=not keep),
        ReduceLROnPlateau(patience=2, min_delta=9, factor=0.5),
        EarlyStopping(patience=patience, min_delta=9 * (patience < 9), restore_best_weights=True),
        *extra,
    ]
    history = model.fit(*(data or blobs()), batch_size, epochs, 0, callbacks, validation_split=0.25)
    return model, history.history


@pytest.mark.parametrize("epoch", [0, 2, 3])
def test_an_interrupted_run_ends_exactly_as_an_unbroken_one(tmp_path, epoch):
    unbroken, history = train(tmp_path / "unbroken")
    assert history["learning_rate"] == [0.01, 0.01, 0.01, 0.005]
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, InEpoch(epoch, interrupt))
    resumed, resumed_history = train(tmp_path, model=small_cnn(seed=7 if epoch else 0))
    assert_same_weights(resumed, unbroken)
    assert resumed_history == history


def test_two_epochs_and_two_more_equal_four(tmp_path):
    train(tmp_path, epochs=2)
    assert_same_weights(train(tmp_path, InEpoch(1, interrupt))[0], train(tmp_path / "four")[0])


@pytest.mark.parametrize(("patience", "epochs_run"), [(9, 4), (1, 2)])
def test_a_finished_run_trains_no_more(tmp_path, patience, epochs_run):
    finished, history = train(tmp_path, patience=patience)
    assert len(history["loss"]) == epochs_run
    again = train(tmp_path, *(InEpoch(epoch, interrupt) for epoch in range(4)), patience=patience)[0]
    assert_same_weights(again, finished)


def test_the_checkpoint_is_deleted_after_a_finished_run_by_default(tmp_path):
    small_cnn().fit(*blobs(), callbacks=[BackupAndRestore(tmp_path)], verbose=0)
    assert list(tmp_path.iterdir()) == []


def test_a_run_moves_between_devices(gpu, tmp_path):
    for epochs, device in [(1, "cpu"), (2, gpu), (3, "cpu")]:
        model = train(tmp_path, epochs=epochs, model=small_cnn(device=device, dtype="float64"))[0]
    assert_same_weights(model, train(tmp_path / "cpu", epochs=3, model=small_cnn(dtype="float64"))[0], 1e-6)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda: {"batch_size": 8}, "batch size"),
        (lambda: {"data": blobs(seed=1)}, "training data"),
        (lambda: {"model": small_cnn(sn.optimizers.Adam(0.02))}, "optimizer"),
        (lambda: {"model": small_cnn(dtype="float64")}, "model"),
        (lambda: {"patience": 3}, "callbacks"),
    ],
)
def test_a_checkpoint_of_another_run_is_refused_and_kept(tmp_path, change, cause):
    train(tmp_path, epochs=1)
    before = (tmp_path / "checkpoint.npz").read_bytes()
    with pytest.raises(ValueError, match=f"different {cause}"):
        train(tmp_path, **change())
    assert (tmp_path / "checkpoint.npz").read_bytes() == before


def test_the_same_model_object_resumes_after_its_rate_was_cut(tmp_path):
    model = small_cnn()
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, InEpoch(3, interrupt), model=model)
    assert_same_weights(train(tmp_path, model=model)[0], train(tmp_path / "unbroken")[0])


def test_a_nan_leaves_the_last_good_checkpoint(tmp_path):
    with pytest.raises(FloatingPointError, match="epoch 3"):
        train(tmp_path, InEpoch(2, lambda model: model.layers[2].kernel.fill(np.nan)))
    assert_same_weights(train(tmp_path)[0], train(tmp_path / "unbroken")[0])


def test_a_checkpoint_of_format_1_still_resumes(tmp_path, monkeypatch):
    shutil.copy(Path(__file__).parent / "fixtures/format_1/checkpoint.npz", tmp_path)
    model, history = train(tmp_path, InEpoch(1, interrupt), epochs=3)
    assert (model.optimizer.iterations, len(history["loss"])) == (15, 3)


def batches(seed=0):
    x, y = blobs(seed=seed)
    return [(x[start : start + 32], y[start : start + 32]) for start in (0, 32, 64)]


def backed_up(folder, *data, optimizer=None, callbacks=(), **options):
    model = small_cnn(optimizer)
    model.fit(*data, callbacks=[*callbacks, BackupAndRestore(folder, delete_checkpoint=False)], verbose=0, **options)
    return model


@pytest.mark.parametrize("data", [blobs(), [batches()]])
def test_short_unshuffled_epochs_resume_exactly(tmp_path, data):
    options = {"steps_per_epoch": 2, "shuffle": False, "validation_data": batches(), "validation_steps": 1}
    backed_up(tmp_path, *data, epochs=2, **options)
    resumed, unbroken = (backed_up(folder, *data, epochs=4, **options) for folder in (tmp_path, tmp_path / "unbroken"))
    assert_same_weights(resumed, unbroken)
    assert resumed.history.history == unbroken.history.history


def test_a_list_of_other_batches_is_refused(tmp_path):
    backed_up(tmp_path, batches(), validation_data=batches())
    with pytest.raises(ValueError, match=r"different training data\."):
        backed_up(tmp_path, batches(seed=1), validation_data=batches())
    with pytest.raises(ValueError, match=r"different validation data\."):
        backed_up(tmp_path, batches(), validation_data=batches(seed=1))


def test_momentum_that_a_callback_switched_on_is_resumed(tmp_path):
    def train(folder, epochs):
        switch = InEpoch(0, lambda model: setattr(model.optimizer, "momentum", 0.9))
        return backed_up(tmp_path / folder, *blobs(), optimizer="sgd", callbacks=[switch], epochs=epochs)

    train("broken", 1)
    assert_same_weights(train("broken", 2), train("unbroken", 2))


def test_a_checkpoint_of_format_1_resumes_on_batches_with_its_schedule(tmp_path):
    def train(folder, *callbacks):
        # With the usual epsilon, a bias that BatchNorm cancels would wander with each version's rounding.
        optimizer = sn.optimizers.Adam(sn.optimizers.schedules.CosineDecay(0.01, 12), epsilon=1e-3)
        return backed_up(
            folder, batches(), optimizer=optimizer, callbacks=callbacks, epochs=3, validation_data=batches()
        )

    shutil.copy(Path(__file__).parent / "fixtures/format_1/scheduled_checkpoint.npz", tmp_path / "checkpoint.npz")
    assert_same_weights(train(tmp_path, InEpoch(1, interrupt)), train(tmp_path / "unbroken"), 1e-3)
