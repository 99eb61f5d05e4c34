import numpy as np
import pytest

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
