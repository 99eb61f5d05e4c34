"""The GPU path: on the CuPy double, and on a real GPU if there is one."""

import sys

import numpy as np
import pytest
from helpers import Residual, Scale, assert_same_weights, blobs, normal, small_cnn
from simulated_gpu import card

import scratchnet as sn
from scratchnet import optimizers


@pytest.mark.parametrize(
    "optimizer",
    [
        lambda: optimizers.SGD(0.05, momentum=0.9, nesterov=True),
        lambda: optimizers.RMSprop(momentum=0.5),
        lambda: optimizers.AdamW(0.01, amsgrad=True),
        lambda: optimizers.SGD(0.05, momentum=0.5),
        lambda: type(
            "Own",
            (optimizers.Adam,),
            {"update": optimizers.RMSprop.update, "traceable": True, "rho": 0.5, "momentum": 0, "centered": False},
        )(),
        *(optimizers.SGD, optimizers.RMSprop, optimizers.Adam),
    ],
)
def test_training_follows_the_cpu(gpu, optimizer):
    models = [small_cnn(optimizer(), device, "float64") for device in ("cpu", gpu)]
    histories = [
        model.fit(*blobs(60), 4, epochs=2, validation_split=0.25, class_weight={1: 2}, verbose=0).history
        for model in models
    ]
    assert_same_weights(*models, 1e-6)
    for name, values in histories[0].items():
        assert histories[1][name] == pytest.approx(values)


def test_train_predict_save_and_load_on_either_device(gpu, tmp_path):
    model, (x, y) = small_cnn(device=gpu), blobs()
    x = x.astype(np.uint8)
    callbacks = [
        sn.callbacks.EarlyStopping(patience=9, restore_best_weights=True),
        sn.callbacks.ReduceLROnPlateau(),
        sn.callbacks.BackupAndRestore(tmp_path),
    ]
    model.fit(x, y, epochs=6, validation_split=0.25, callbacks=callbacks)
    assert model.evaluate(x, y)[1] > 0.9
    predictions = model.predict(x)
    assert type(predictions) is np.ndarray
    assert predictions.dtype == np.float32
    model.save(tmp_path / "model.npz")
    for device in ("cpu", gpu):
        loaded = sn.load_model(tmp_path / "model.npz", device=device)
        assert loaded.device == device
        np.testing.assert_allclose(loaded.predict(x), predictions, atol=1e-5)


@pytest.mark.filterwarnings("ignore:.* is not traceable")
def test_a_users_layer_trains(gpu):
    model = sn.Sequential([sn.Input((1,)), Residual(Scale())], device=gpu)
    model.compile(optimizers.SGD(0.2), "mse")
    model.fit(normal(64, 1), 5 * normal(64, 1), epochs=20, verbose=0)
    assert model.get_weights()[0] == pytest.approx(4, abs=1e-3)


def test_more_steps_need_no_more_transfers(double):
    counts = []
    for batch_size in (36, 2):
        model = small_cnn(device="gpu")
        double.clear()
        model.fit(*blobs(), batch_size, validation_split=0.25, callbacks=[sn.callbacks.ReduceLROnPlateau()])
        counts.append(dict(double, launches=None))
    assert counts[0] == counts[1]
    assert counts[0]["to host"] > 0


def test_data_too_large_for_the_card_streams_to_the_same_result(double, monkeypatch):
    resident, streamed = small_cnn(device="gpu"), small_cnn(device="gpu")
    x, y = blobs(200)
    resident.fit(x, y, 7, class_weight={1: 2}, validation_data=(x[:9], y[:9]), verbose=0)
    monkeypatch.setattr("scratchnet.backend.cuda.cublas.WORKSPACE_BYTES", 1)
    monkeypatch.setattr(card.spec, "free_bytes", x.nbytes - 1)
    streamed.fit(x, y, 7, class_weight={1: 2}, validation_data=(x[:9], y[:9]), verbose=0)
    assert_same_weights(resident, streamed)


def test_running_out_of_memory_names_a_batch_size_that_fits(double, monkeypatch):
    monkeypatch.setattr("scratchnet.backend.cuda.cublas.WORKSPACE_BYTES", 1)
    monkeypatch.setattr(card.spec, "free_bytes", 200_000)
    model = small_cnn(device="gpu")
    with pytest.raises(MemoryError, match="--batch-size 32"):
        model.fit(*blobs(), 64, verbose=0)
    model.fit(*blobs(), 32, verbose=0)
    assert model.optimizer.iterations == model.steps_taken == 3


@pytest.mark.parametrize("label", [3, -1, 2.5, np.nan])
def test_a_bad_label_gives_one_error_on_both_devices(gpu, label):
    x, y = blobs()
    for device in ("cpu", gpu):
        with pytest.raises(ValueError, match=rf"Row 7 has label {label}.*from 0 to 2"):
            small_cnn(device=device).fit(x, np.where(np.arange(96) == 7, label, y), validation_split=0.2)


@pytest.mark.parametrize("fault", ["not installed", "no driver"])
def test_without_a_gpu_only_auto_falls_back(double, monkeypatch, fault):
    def no_driver(*args, **kwargs):
        raise RuntimeError("cudaErrorInsufficientDriver")

    if fault == "not installed":
        monkeypatch.setitem(sys.modules, "cupy", None)
    else:
        sys.modules["cupy"].ones = no_driver
    cause = "ModuleNotFoundError" if fault == "not installed" else "cudaErrorInsufficientDriver"
    with pytest.raises(RuntimeError, match=rf"(?s){cause}.*pip install.*--device cpu"):
        sn.Sequential(device="gpu")
    assert sn.Sequential(device="auto").device == "cpu"


@pytest.mark.parametrize(
    "misuse",
    [
        lambda xp, a: a + np.ones(2),
        lambda xp, a: np.ones(2) * a,
        lambda xp, a: np.asarray(a),
        lambda xp, a: np.exp(a),
        lambda xp, a: xp.maximum(a, [0, 0]),
        lambda xp, a: xp.add(a, a, where=a > 0),
        lambda xp, a: a.take(a.argmax(), mode="clip"),
        lambda xp, a: xp.errstate,
    ],
)
def test_the_double_refuses_what_cupy_refuses(double, misuse):
    xp = sys.modules["cupy"]
    with pytest.raises((TypeError, AttributeError)):
        misuse(xp, xp.ones(2))
