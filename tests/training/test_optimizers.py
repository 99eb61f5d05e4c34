import numpy as np
import pytest
from helpers import blobs, small_cnn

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
    ],
)
def test_steps_under_a_constant_gradient(optimizer, expected):
    assert path(optimizer, [1.0] * 3) == pytest.approx(expected, rel=1e-4)


def test_amsgrad_remembers_a_large_gradient():
    plain, ams = (path(optimizers.Adam(beta_1=0, beta_2=0.5, amsgrad=on), [10.0] + [1.0] * 30) for on in (False, True))
    assert np.diff(plain)[-1] == pytest.approx(-1e-3, rel=1e-3)
    assert np.diff(ams)[-1] == pytest.approx(-1e-3 / 50**0.5, rel=1e-3)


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
