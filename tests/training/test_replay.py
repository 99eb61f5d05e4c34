"""A replayed step must do exactly what the layers' own code would."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import SPARSE, Scale, assert_same_weights, blobs, normal, small_cnn
from hypothesis import given, settings
from hypothesis import strategies as st
from strategies import LAYERS

import scratchnet as sn
from scratchnet import layers, optimizers
from scratchnet.training import engine


class Unrecorded(layers.Identity):
    """A user's layer, which keeps a model from being recorded."""


def unrecorded(model):
    twin = copy.deepcopy(model)
    twin.layers.insert(0, Unrecorded())
    return twin


@pytest.fixture
def recordings(monkeypatch):
    made, record = [], engine.run_and_record
    monkeypatch.setattr(engine, "run_and_record", lambda job, *rest: made.append(job) or record(job, *rest))
    return made


@pytest.fixture
def tiny_blocks(monkeypatch):
    """Small arrays then go through the pool and the block loops, as large ones do."""
    monkeypatch.setattr("scratchnet.backend.memory.SMALLEST_POOLED_BYTES", 1)
    monkeypatch.setattr("scratchnet.backend.cpu.Cpu.block_bytes", 256)


@pytest.mark.parametrize("kind", LAYERS)
@settings(max_examples=4)
@given(st.data(), st.integers(1, 2))
def test_every_layer_replays(workers, tiny_blocks, recordings, kind, data, threads):
    workers(threads)
    layer, shape = data.draw(LAYERS[kind])
    front = [] if kind == "RandomAffine" else [layers.Dense(shape[-1])]  # so that backward reaches the layer
    model = sn.Sequential([sn.Input(shape[1:]), *front, layer, layers.Flatten(), layers.Dense(2, "softmax")])
    model.compile("sgd", SPARSE)
    twin, x, y = unrecorded(model), normal(14, *shape[1:]), np.arange(14) % 2
    recordings.clear()
    results = [(m.fit(x, y, 4, epochs=2, verbose=0).history, m.predict(x, 3, verbose=0)) for m in (model, twin)]
    assert len(recordings) == 3  # the full batch, the short one and the prediction
    assert_same_weights(model, twin)
    np.testing.assert_equal(*results)


def test_backward_through_augmentation_trains():
    model = sn.Sequential([sn.Input((4, 4, 1)), layers.Dense(2), layers.RandomAffine(shift=0.3)])
    model.compile("sgd", "mse")
    twin = unrecorded(model)
    for each in (model, twin):
        each.fit(normal(12, 4, 4, 1), normal(12, 4, 4, 2), 4, verbose=0)
    assert_same_weights(model, twin)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    "optimizer",
    [optimizers.SGD(momentum=0.9, nesterov=True), optimizers.RMSprop(momentum=0.5), optimizers.AdamW(amsgrad=True)],
)
def test_replays_follow_schedules_and_short_batches(workers, tiny_blocks, recordings, threads, optimizer):
    workers(threads)
    model = small_cnn(copy.deepcopy(optimizer))
    twin, schedule = unrecorded(model), sn.callbacks.LearningRateScheduler(lambda epoch, rate: rate / 2)
    histories = [
        each.fit(*blobs(70), 16, 3, 0, [schedule], validation_split=0.2, class_weight={0: 3}).history
        for each in (model, twin)
    ]
    assert len(recordings) == 3  # none is made again for a new learning rate
    assert_same_weights(model, twin)
    assert histories[0] == histories[1]


def test_the_transform_convolution_replays(workers):
    workers(2)
    stack = [layers.Conv2D(32, 5, padding="same"), layers.ReLU(), layers.Conv2D(48, 5), layers.MaxPooling2D()]
    model = sn.Sequential([sn.Input((18, 40, 24)), *stack, layers.GlobalAveragePooling2D()])
    model.compile("adam", "mse")
    twin = unrecorded(model)
    for each in (model, twin):
        each.fit(normal(48, 18, 40, 24), normal(48, 48), 16, verbose=0)
    assert_same_weights(model, twin)


@pytest.mark.parametrize(
    "change",
    [
        lambda model: setattr(model.layers[-2], "rate", 0.6),
        lambda model: setattr(model.layers[-1], "trainable", False),
        lambda model: setattr(model.layers[-1], "kernel", model.layers[-1].kernel * 2),
        lambda model: setattr(model.optimizer, "beta_1", 0.1),
        lambda model: setattr(model.loss, "label_smoothing", 0.5),
        lambda model: model.layers.pop(-2),
        lambda model: model.set_weights([weight / 2 for weight in model.get_weights()]),
        lambda model: model.compile("sgd", SPARSE),
    ],
)
def test_a_change_between_steps_takes_effect(change):
    changed, plain, (x, y) = small_cnn(), small_cnn(), blobs(16)
    for model in (changed, plain):
        for _ in range(2):
            model.train_on_batch(x, y)
            model.predict_on_batch(x)
    change(changed)
    fresh = copy.deepcopy(changed)  # with no recordings
    results = [(model.train_on_batch(x, y), model.predict_on_batch(x)) for model in (changed, fresh, plain)]
    np.testing.assert_array_equal(results[0][1], results[1][1])
    assert not np.array_equal(results[0][1], results[2][1])


def test_a_users_layer_runs_at_every_step():
    calls = []

    class Counting(Scale):
        def forward(self, x, step):
            calls.append(step.training)
            return super().forward(x, step)

    model = sn.Sequential([sn.Input((1,)), Counting()])
    model.compile("sgd", "mse")
    model.fit(normal(5, 1), normal(5, 1), batch_size=1, verbose=0)
    assert sum(calls) == 5


def test_threads_and_callbacks_can_predict_with_one_model():
    model, (x, y), seen = small_cnn(), blobs(), []

    class Peek(sn.callbacks.Callback):
        def on_train_batch_end(self, batch, logs):
            seen.append(self.model.predict_on_batch(x))

    model.fit(x, y, callbacks=[Peek()], verbose=0)
    undisturbed = small_cnn()
    undisturbed.fit(x, y, verbose=0)
    assert_same_weights(model, undisturbed)
    with ThreadPoolExecutor(4) as threads:
        rows = list(threads.map(model.predict_on_batch, x[:, None]))
    np.testing.assert_allclose(np.concatenate(rows), seen[-1], atol=1e-6)
