import csv
import gc
import weakref
from contextlib import suppress

import numpy as np
import pytest
from helpers import blobs, small_cnn

import scratchnet as sn
from scratchnet.callbacks import (
    BackupAndRestore,
    Callback,
    CSVLogger,
    EarlyStopping,
    LearningRateScheduler,
    ModelCheckpoint,
    ReduceLROnPlateau,
)


class Scripted(Callback):
    """Replaces val_loss with given values, and keeps each epoch's weights."""

    def __init__(self, losses):
        self.losses, self.weights = losses, []

    def on_epoch_end(self, epoch, logs):
        logs["val_loss"] = self.losses[epoch]
        self.weights.append(self.model.get_weights())


def fit(losses, callback):
    model, script = small_cnn(), Scripted(losses)
    history = model.fit(*blobs(6), epochs=len(losses), callbacks=[script, callback], verbose=0)
    return model, history.history, script.weights


@pytest.mark.parametrize(
    ("options", "cuts_after"),
    [
        ({"patience": 2}, [3, 5, 7]),
        ({"patience": 2, "cooldown": 2}, [3, 6]),
        ({"patience": 1, "min_lr": 0.004}, [2, 3]),
    ],
)
def test_plateau_cuts_when_keras_does(options, cuts_after):
    rates = fit([1.0] * 8, ReduceLROnPlateau(factor=0.5, **options))[1]["learning_rate"]
    assert list(np.flatnonzero(np.diff(rates)) + 1) == cuts_after
    assert rates[-1] == pytest.approx(max(0.01 / 2 ** len(cuts_after), options.get("min_lr", 0)))


def test_early_stopping_stops_when_patience_is_reached():
    assert len(fit([1, 0.5, 0.6, 0.5, 0.1], EarlyStopping(patience=2))[1]["loss"]) == 4


def test_the_best_weights_return_even_without_an_early_stop():
    model, _, weights = fit([1, 0.5, 0.6], EarlyStopping(patience=5, restore_best_weights=True))
    np.testing.assert_equal(model.get_weights(), weights[1])


def test_model_checkpoint_saves_each_best_epoch(tmp_path):
    _, _, weights = fit(
        [1, 0.5, 0.6], ModelCheckpoint(tmp_path / "new/{epoch}-{val_loss:.1f}.npz", save_best_only=True)
    )
    assert sorted(path.name for path in (tmp_path / "new").iterdir()) == ["1-1.0.npz", "2-0.5.npz"]
    np.testing.assert_equal(sn.load_model(tmp_path / "new/2-0.5.npz").get_weights(), weights[1])


def test_a_missing_score_is_an_error():
    with pytest.raises(ValueError, match="need validation_split or validation_data"):
        small_cnn().fit(*blobs(6), callbacks=[EarlyStopping()], verbose=0)


def test_a_users_callback_sees_every_event_and_can_stop():
    events = []

    class Recorder(Callback):
        def on_train_begin(self, logs=None):
            events.append(("begin", self.params["steps"]))

        def on_epoch_begin(self, epoch, logs=None):
            events.append(("epoch", epoch))

        def on_train_batch_end(self, batch, logs=None):
            events.append((batch, *logs))
            self.model.stop_training = batch == 1

        def on_train_end(self, logs=None):
            events.append(("end", *logs))

    small_cnn().fit(*blobs(96), epochs=9, initial_epoch=4, callbacks=[Recorder()], verbose=0)
    scores = ("loss", "accuracy")
    assert events == [("begin", 3), ("epoch", 4), (0, *scores), (1, *scores), ("end", *scores)]


@pytest.mark.parametrize("error", [FloatingPointError, KeyboardInterrupt])
def test_the_best_weights_and_the_history_outlive_a_failure(error, tmp_path):
    class Failing(Callback):
        def on_epoch_begin(self, epoch, logs):
            if epoch == 3 and error is KeyboardInterrupt:
                raise error
            if epoch == 3:
                self.model.layers[2].kernel.fill(np.nan)

    model, script = small_cnn(), Scripted([1, 0.5, 0.6])
    callbacks = [script, Failing(), EarlyStopping(patience=9, restore_best_weights=True), BackupAndRestore(tmp_path)]
    with pytest.raises(error):
        model.fit(*blobs(6), epochs=9, callbacks=callbacks, verbose=0)
    np.testing.assert_equal(model.get_weights(), script.weights[1])
    assert model.history.history["val_loss"] == script.losses
    np.testing.assert_equal(sn.load_model(tmp_path / "checkpoint.npz").get_weights(), script.weights[2])
    assert np.isfinite(model.fit(*blobs(6), epochs=2, verbose=0).history["loss"]).all()


@pytest.mark.parametrize("monitor", ["loss", "missing_loss"])
def test_a_used_callback_keeps_the_model_but_not_the_data(monitor):
    model, (x, y), callback = small_cnn(), blobs(), EarlyStopping(monitor)
    with suppress(ValueError):
        model.fit(x, y, callbacks=[callback], verbose=0)
    data = weakref.ref(x)
    del x
    gc.collect()
    assert data() is None
    assert callback.model is model


def test_an_improvement_short_of_the_baseline_does_not_renew_the_patience():
    losses = [1, 0.9, 0.8, 0.85, 0.9, 0.9]
    assert [len(fit(losses, EarlyStopping(patience=3, baseline=b))[1]["loss"]) for b in (0.5, 0.95)] == [4, 6]


def test_model_checkpoint_can_save_only_weights_past_a_threshold(tmp_path):
    options = {"save_best_only": True, "save_weights_only": True, "initial_value_threshold": 0.7, "save_freq": "epoch"}
    model, _, weights = fit([1, 0.5, 0.6], ModelCheckpoint(tmp_path / "{epoch}.weights.h5", **options))
    (path,) = tmp_path.iterdir()
    model.load_weights(path)
    np.testing.assert_equal(model.get_weights(), weights[1])
    with pytest.raises(ValueError, match="only weights"):
        sn.load_model(path)


def test_a_schedule_may_take_only_the_epoch(capsys):
    assert fit([1, 1], LearningRateScheduler(lambda epoch: 0.5**epoch, verbose=1))[1]["learning_rate"] == [1, 0.5]
    assert "Epoch 2: the learning rate is 0.5." in capsys.readouterr().out


def test_csv_logger_appends_under_one_header_and_writes_no_formula(tmp_path):
    class Noting(Callback):
        def on_epoch_end(self, epoch, logs):
            logs.update({"=name": "@SUM(1;2)", "change": -1e-9})

    path, model = tmp_path / "new/log.csv", small_cnn()
    for append in (False, False, True):
        history = model.fit(*blobs(6), epochs=2, callbacks=[Noting(), CSVLogger(path, ";", append)], verbose=0).history
    header, *rows = csv.reader(path.read_text().splitlines(), delimiter=";")
    assert (header, [row[0] for row in rows]) == (["epoch", "'=name", "accuracy", "change", "loss"], list("0101"))
    assert rows[-1][1:] == ["'@SUM(1;2)", str(history["accuracy"][1]), "-1e-09", str(history["loss"][1])]


def test_keras_2s_keys_are_answered_with_todays(tmp_path):
    model, data = small_cnn(), {"x": blobs(6)[0], "y": blobs(6)[1], "validation_data": blobs(6), "verbose": 0}
    with pytest.raises(KeyError, match='Write "accuracy"'):
        model.fit(**data).history["acc"]
    for callback in (EarlyStopping("val_acc"), ModelCheckpoint(tmp_path / "{val_acc}.npz")):
        with pytest.raises(ValueError, match='Write "val_accuracy"'):
            model.fit(**data, callbacks=[callback])
    model.compile("sgd", model.loss, ["acc"])
    assert model.fit(**data, callbacks=[EarlyStopping("val_acc")]).history["acc"]
