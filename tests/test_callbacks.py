import gc
import weakref
from contextlib import suppress

import numpy as np
import pytest
from helpers import blobs, small_cnn

import scratchnet as sn
from scratchnet.callbacks import BackupAndRestore, Callback, EarlyStopping, ModelCheckpoint, ReduceLROnPlateau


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
