"""A traced step must do what the layers' own code does."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import SPARSE, Scale, assert_same_weights, blobs, normal, small_cnn
from hypothesis import given, settings
from hypothesis import strategies as st
from strategies import LAYERS, networks

import scratchnet as sn
from scratchnet import layers, optimizers
from scratchnet.engine import Engine

ROUNDING = 1e-9  # in float64


def eager(model):
    twin = copy.deepcopy(model)
    twin.run_eagerly = True
    return twin


@pytest.fixture
def programs(monkeypatch):
    made, compile_ = [], Engine._compile
    monkeypatch.setattr(Engine, "_compile", lambda self, job, batch: made.append(job) or compile_(self, job, batch))
    return made


@settings(max_examples=40)
@given(networks(), st.integers(1, 3), st.integers(1, 9), st.sampled_from(["sgd", "adam", "rmsprop"]), st.booleans())
def test_drawn_networks_agree(workers, tiny_blocks, stack, threads, batch_size, optimizer, by_rows):
    workers(threads, by_rows)
    model = sn.Sequential(stack, dtype="float64")
    model.compile(optimizer, SPARSE, ["accuracy"])
    if optimizer != "sgd":
        model.optimizer.epsilon = 0.01  # or a gradient that is only rounding would be blown up to a whole step
    twin, x, y = eager(model), normal(12, *model.input_shape), np.arange(12) % 3
    results = [(m.fit(x, y, batch_size, verbose=0).history["loss"], m.predict(x, verbose=0)) for m in (model, twin)]
    assert_same_weights(model, twin, 1e-7)
    for actual, expected in zip(*results, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-7)


@pytest.mark.parametrize("kind", LAYERS)
@settings(max_examples=4)
@given(st.data(), st.integers(1, 2))
def test_every_layer_replays(workers, tiny_blocks, programs, kind, data, threads):
    workers(threads)
    layer, shape = data.draw(LAYERS[kind])
    front = [] if kind == "RandomAffine" else [layers.Dense(shape[-1])]  # so that backward reaches the layer
    stack = [sn.Input(shape[1:]), *front, layer, layers.Flatten(), layers.Dense(2, "softmax")]
    model = sn.Sequential(stack, dtype="float64")
    model.compile("sgd", SPARSE)
    twin, x, y = eager(model), normal(14, *shape[1:]), np.arange(14) % 2
    programs.clear()
    results = [[*m.fit(x, y, 4, 2, 0).history["loss"], *m.predict(x, 3, verbose=0).flat] for m in (model, twin)]
    assert len(programs) == 4  # a full batch and a short one, to train and to predict
    assert_same_weights(model, twin, ROUNDING)
    np.testing.assert_allclose(*results, atol=ROUNDING)


def test_backward_through_augmentation_trains():
    model = sn.Sequential([sn.Input((4, 4, 1)), layers.Dense(2), layers.RandomAffine(shift=0.3)], dtype="float64")
    model.compile("sgd", "mse")
    twin = eager(model)
    for each in (model, twin):
        each.fit(normal(12, 4, 4, 1), normal(12, 4, 4, 2), 4, verbose=0)
    assert_same_weights(model, twin, ROUNDING)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    "optimizer",
    [optimizers.SGD(momentum=0.9, nesterov=True), optimizers.RMSprop(momentum=0.5), optimizers.AdamW(amsgrad=True)],
)
def test_replays_follow_schedules_and_short_batches(workers, tiny_blocks, programs, threads, optimizer):
    workers(threads)
    model = small_cnn(copy.deepcopy(optimizer), dtype="float64")
    twin, schedule = eager(model), sn.callbacks.LearningRateScheduler(lambda epoch, rate: rate / 2)
    histories = [
        each.fit(*blobs(70), 16, 3, 0, [schedule], validation_split=0.2, class_weight={0: 3}).history
        for each in (model, twin)
    ]
    assert len(programs) == 3  # none is made again for a new learning rate
    assert_same_weights(model, twin, ROUNDING)
    np.testing.assert_allclose(*(list(history.values()) for history in histories), atol=ROUNDING)


@pytest.mark.parametrize("by_rows", [True, False])
def test_the_transform_convolution_replays(workers, by_rows):
    workers(2, by_rows)
    stack = [layers.Conv2D(32, 5, padding="same"), layers.ReLU(), layers.Conv2D(48, 5), layers.MaxPooling2D()]
    model = sn.Sequential([sn.Input((18, 40, 24)), *stack, layers.GlobalAveragePooling2D()], dtype="float64")
    model.compile("adam", "mse")
    twin = eager(model)
    for each in (model, twin):
        each.fit(normal(48, 18, 40, 24), normal(48, 48), 16, verbose=0)
    assert_same_weights(model, twin, ROUNDING)


@pytest.mark.parametrize(
    "change",
    [
        lambda model: setattr(model.layers[-2], "rate", 0.6),
        lambda model: setattr(model.layers[-1], "trainable", False),
        lambda model: setattr(model.layers[-1], "kernel", model.layers[-1].kernel * 2),
        lambda model: setattr(model.layers[-1], "kernel_regularizer", "l2"),
        lambda model: setattr(model.layers[-1].weights[0], "regularizer", sn.regularizers.L2(1)),
        lambda model: setattr(model.layers[2].kernel_regularizer, "l2", 1.0),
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
    fresh = copy.deepcopy(changed)  # with no traces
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
