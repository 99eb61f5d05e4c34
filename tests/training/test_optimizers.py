import copy

import numpy as np
import pytest
from helpers import assert_same_weights, blobs, normal, small_cnn

import scratchnet as sn
from scratchnet import layers, optimizers
from scratchnet.backend import solo_step


def path(optimizer, gradients, start=0.0):
    w, slots, places = np.full(1, start), np.zeros((optimizer.slot_count, 1)), []
    step = solo_step(1, np.float64)
    for t, g in enumerate(gradients, start=1):
        rates = optimizer.rates(np.full(1, optimizer.learning_rate), np.full(1, t), step)
        optimizer.apply(w, np.full(1, g), list(slots), rates, step)
        places.append(w.item())
    return places


@pytest.mark.parametrize(
    ("optimizer", "expected"),
    [
        (optimizers.SGD(0.1), [-0.1, -0.2, -0.3]),
        (optimizers.SGD(0.1, momentum=0.5), [-0.1, -0.25, -0.425]),
        (optimizers.SGD(0.1, momentum=0.5, nesterov=True), [-0.15, -0.325, -0.5125]),
        (optimizers.RMSprop(0.1), -0.1 * np.cumsum(np.array([0.1, 0.19, 0.271]) ** -0.5)),
        (optimizers.Adam(0.1), [-0.1, -0.2, -0.3]),
        (optimizers.Muon(0.1), [-0.1, -0.2, -0.3]),
    ],
)
def test_steps_under_a_constant_gradient(optimizer, expected):
    assert path(optimizer, [1.0] * 3) == pytest.approx(expected, rel=1e-4)


def test_amsgrad_remembers_a_large_gradient():
    plain, ams = (path(optimizers.Adam(beta_1=0, beta_2=0.5, amsgrad=on), [10.0] + [1.0] * 30) for on in (False, True))
    assert np.diff(plain)[-1] == pytest.approx(-1e-3, rel=1e-3)
    assert np.diff(ams)[-1] == pytest.approx(-1e-3 / 50**0.5, rel=1e-3)


@pytest.mark.parametrize("shape", [(3, 3, 2, 4), (4, 18)])
def test_muon_moves_a_kernel_about_equally_far_in_every_direction_of_its_gradient(shape):
    optimizer, step, w = optimizers.Muon(1.0), solo_step(1, np.float64), np.zeros(shape)
    left, _, right = np.linalg.svd(normal(*shape, dtype=np.float64).reshape(-1, shape[-1]), full_matrices=False)
    g = (left * [100, 30, 3, 1] @ right).reshape(shape)
    optimizer.apply(w, g, list(np.zeros((2, *shape))), optimizer.rates(np.ones(1), np.ones(1), step), step)
    along = left.T @ -w.reshape(-1, shape[-1]) @ right.T / (0.2 * 18**0.5)
    np.testing.assert_allclose(along, np.diag(np.diag(along)), atol=1e-9)
    np.testing.assert_allclose(np.diag(along), 0.92, atol=0.25)


def test_adamw_shrinks_weights_without_a_gradient():
    assert path(optimizers.AdamW(0.1, weight_decay=0.5), [0.0, 0.0], start=1.0) == pytest.approx([0.95, 0.9025])


def test_l2_adds_to_the_loss_and_to_the_gradient():
    dense = layers.Dense(1, use_bias=False, kernel_initializer="ones", kernel_regularizer=sn.regularizers.l2(0.25))
    model = sn.Sequential([sn.Input((2,)), dense])
    model.compile(optimizers.SGD(0.1), "mse")
    assert model.train_on_batch(np.zeros((3, 2)), np.zeros(3)) == pytest.approx(0.5)
    np.testing.assert_allclose(dense.kernel, 0.95)


def test_a_dead_units_averages_never_turn_subnormal():
    model = sn.Sequential([sn.Input((1,)), layers.Dense(1, use_bias=False)])
    model.compile("adam", "mse")
    x = np.eye(1000, 1)  # one gradient, then none
    model.fit(x, 5 * x, batch_size=1, shuffle=False, verbose=0)
    assert model.optimizer.slots(model.weights[0])[0] == 0


def test_one_optimizer_cannot_train_two_models():
    first = small_cnn()
    second = small_cnn(first.optimizer)
    first.fit(*blobs(), verbose=0)
    for train in (second.fit, second.train_on_batch):
        with pytest.raises(ValueError, match="has trained another model"):
            train(*blobs())
    first.compile(first.optimizer, first.loss)
    first.fit(*blobs(), verbose=0)
    assert first.optimizer.iterations == 6


@pytest.mark.parametrize("name", ["lr", "learningrate", "beta1", "momentum"])
def test_an_unknown_setting_is_refused(name):
    with pytest.raises(AttributeError, match=f"no setting '{name}'.*learning_rate"):
        setattr(optimizers.Adam(), name, 0.5)


def test_a_users_optimizer_has_its_own_attributes_but_no_lr():
    class Own(optimizers.SGD):
        pass

    optimizer = Own()
    optimizer.note = 1
    with pytest.raises(AttributeError, match="no setting 'lr'"):
        optimizer.lr = 0.5


@pytest.mark.parametrize(
    ("name", "value"), [("beta_1", 1), ("epsilon", -1), ("weight_decay", "0.1"), ("amsgrad", "no"), ("iterations", -1)]
)
def test_an_invalid_setting_is_refused_later_too(name, value):
    with pytest.raises(ValueError, match=f"{name} must be"):
        setattr(optimizers.Adam(), name, value)


@pytest.mark.parametrize("device", ["cpu", "gpu-graph"])
@pytest.mark.parametrize(
    ("kind", "name", "on"),
    [(optimizers.SGD, "momentum", 0.9), (optimizers.RMSprop, "momentum", 0.9), (optimizers.Adam, "amsgrad", True)],
)
def test_a_setting_that_needs_a_slot_can_be_switched_between_steps(double, device, kind, name, on):
    model = sn.Sequential([sn.Input((1,)), layers.Dense(1, use_bias=False)], device=device, dtype="float64")
    model.compile(kind(0.1), "mse")
    w, slots, step = model.get_weights()[0][0].astype(float), np.zeros((3, 1)), solo_step(1, np.float64)
    for t, value in enumerate([0, 0, 0, on, on, on, 0, 0, on, on], start=1):
        setattr(model.optimizer, name, value)
        x = 3 / t**3
        model.train_on_batch([[x]], [1.0])
        fixed = kind(0.1, **{name: value})
        slots[fixed.slot_count :] = 0
        rates = fixed.rates(np.full(1, 0.1), np.full(1, t), step)
        fixed.apply(w, 2 * x * (w * x - 1), list(slots[: fixed.slot_count]), rates, step)
        assert model.get_weights()[0].item() == pytest.approx(w.item(), rel=1e-6)


def test_centered_rmsprop_keeps_its_mean_when_momentum_is_switched():
    model = small_cnn(optimizers.RMSprop(centered=True))
    model.train_on_batch(*blobs(6))
    v, mean = model.optimizer.slots(weight := model.weights[0])
    model.optimizer.momentum = 0.9
    np.testing.assert_equal(model.optimizer.slots(weight), [v, 0 * v, mean])
    model.optimizer.momentum = 0
    np.testing.assert_equal(model.optimizer.slots(weight), [v, mean])


@pytest.mark.parametrize(
    ("device", "threads", "by_rows"), [("cpu", 3, True), ("cpu", 2, False), ("gpu-graph", 1, True)]
)
@pytest.mark.parametrize(
    "optimizer",
    [
        optimizers.Adagrad(0.1, clipnorm=0.05),
        optimizers.Adadelta(1.0, clipvalue=0.01),
        optimizers.Adamax(),
        optimizers.Nadam(),
        optimizers.Muon(0.01),
        optimizers.RMSprop(momentum=0.5, centered=True),
        optimizers.SGD(0.5, global_clipnorm=0.1),
    ],
    ids=lambda optimizer: optimizer.name,
)
def test_workers_and_the_card_take_the_eager_steps(double, workers, tiny_blocks, optimizer, device, threads, by_rows):
    workers(threads, by_rows)
    models = []
    for place in ("cpu", device):
        sn.utils.set_random_seed(0)
        stack = [layers.Dense(6, "tanh", kernel_regularizer=sn.regularizers.l1_l2(0.1, 0.1)), layers.Dense(2)]
        model = sn.Sequential([sn.Input((5,)), *stack], device=place, dtype="float64")
        model.compile(copy.deepcopy(optimizer), "mse", run_eagerly=not models)
        model.fit(normal(28, 5), normal(28, 2, seed=1), 7, verbose=0)
        models.append(model)
    assert_same_weights(*models, 1e-10)


@pytest.mark.parametrize(
    ("limit", "kernel", "bias"),
    [
        ({"clipvalue": 3.5}, [3, 3.5], 1),
        ({"clipnorm": 2.5}, [1.5, 2], 1),
        ({"global_clipnorm": 26**0.5 / 2}, [1.5, 2], 0.5),
        ({"global_clipnorm": 6}, [3, 4], 1),
    ],
)
def test_clipping_limits_the_step(limit, kernel, bias):
    model = sn.Sequential([sn.Input((2,)), dense := layers.Dense(1, kernel_initializer="zeros")])
    model.compile(optimizers.SGD(1, **limit), "mae")
    model.train_on_batch([[3, 4]], [1])
    np.testing.assert_allclose([*dense.kernel.flat, *dense.bias], [*kernel, bias], rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lr": 0.1, "decay": 0.0}, r"Write Adam\(learning_rate=0.1, \.\.\.\)"),
        ({"decay": 0.5}, r"InverseTimeDecay\(0.001, decay_steps=1, decay_rate=0.5\)"),
        ({"clipnorm": 1, "clipvalue": 1}, "Only one of"),
        ({"use_ema": True}, "only use_ema=False"),
    ],
)
def test_an_argument_that_would_be_ignored_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        optimizers.Adam(**options)


def test_the_learning_rate_has_a_keras_variables_methods():
    rate = (optimizer := optimizers.Adam(name="mine")).learning_rate
    rate.assign(0.5)
    assert (optimizer.learning_rate, rate.numpy(), type(copy.deepcopy(rate))) == (0.5, 0.5, float)


@pytest.mark.parametrize("regularizer", [sn.regularizers.l1(0.3), sn.regularizers.l1_l2(0.3, 0.2)])
def test_a_regularizers_gradient_is_its_penaltys_slope(regularizer):
    w = normal(6, dtype=np.float64)
    slopes = [(regularizer.penalty(w + h) - regularizer.penalty(w - h)) / 2e-6 for h in 1e-6 * np.eye(6)]
    np.testing.assert_allclose(regularizer.gradient(w), slopes, rtol=1e-6)


def test_nadam_resumes_exactly_and_not_under_another_limit(tmp_path):
    def fit(epochs, folder, **limit):
        model = small_cnn(optimizers.Nadam(optimizers.schedules.ExponentialDecay(0.01, 2, 0.5), **limit))
        backup = sn.callbacks.BackupAndRestore(tmp_path / folder, delete_checkpoint=False)
        model.fit(*blobs(6), epochs=epochs, callbacks=[backup], verbose=0)
        return model

    fit(2, "parts", clipnorm=0.1)
    assert_same_weights(fit(4, "parts", clipnorm=0.1), fit(4, "whole", clipnorm=0.1))
    assert sn.load_model(tmp_path / "parts/checkpoint.npz").optimizer.clipnorm == 0.1
    with pytest.raises(ValueError, match="different optimizer"):
        fit(5, "parts")
