"""Optimizers, losses, metrics and schedules, step by step beside Keras's."""

import keras
import numpy as np
import pytest
from helpers import normal

import scratchnet as sn

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # from inside Keras


def twins(activation, units=4):
    """With the same weights."""
    keras.utils.set_random_seed(0)
    models = {}
    for library in (sn, keras):
        hidden = library.layers.Dense(5, "tanh", kernel_regularizer=library.regularizers.l1_l2(0.01, 0.02))
        models[library] = library.Sequential([library.Input((3,)), hidden, library.layers.Dense(units, activation)])
    models[sn].set_weights(models[keras].get_weights())
    return models


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("Adagrad", {}),
        ("Adadelta", {"learning_rate": 1.0}),
        ("Adamax", {}),
        ("Nadam", {}),
        ("RMSprop", {"centered": True, "momentum": 0.5}),
        ("SGD", {"clipvalue": 0.05}),
        ("SGD", {"clipnorm": 0.2}),
        ("SGD", {"global_clipnorm": 0.2, "weight_decay": 0.1}),
    ],
)
def test_every_step_of_an_optimizer(kind, options):
    paths, settings = [], []
    for library, model in twins("linear").items():
        model.compile(getattr(library.optimizers, kind)(**options), "mse")
        weights = [model.get_weights()]
        for step in range(12):
            model.train_on_batch(normal(6, 3, seed=step), normal(6, 4, seed=step + 1))
            weights.append(model.get_weights())
        paths.append(np.diff([np.concatenate(each, axis=None) for each in weights], axis=0))
        settings.append(getattr(library.optimizers, kind)(name="ours").get_config())
    np.testing.assert_allclose(*paths, rtol=1e-3, atol=2e-7)
    assert settings[0] == pytest.approx({name: settings[1][name] for name in settings[0]})


@pytest.mark.parametrize(
    ("activation", "units", "loss", "options", "metrics"),
    [
        ("sigmoid", 1, "BinaryCrossentropy", {"label_smoothing": 0.2}, ["mae", "accuracy"]),
        ("linear", 1, "BinaryCrossentropy", {"from_logits": True}, ["accuracy"]),
        ("softmax", 8, "BinaryCrossentropy", {}, ["binary_accuracy", "accuracy"]),
        ("softmax", 8, "CategoricalCrossentropy", {}, ["top_k_categorical_accuracy", "mse", "acc"]),
        ("softmax", 8, "SparseCategoricalCrossentropy", {}, ["sparse_top_k_categorical_accuracy", "accuracy"]),
        ("linear", 8, "MeanAbsoluteError", {}, ["mean_squared_error"]),
    ],
)
def test_losses_and_metrics(activation, units, loss, options, metrics):
    x, labels, results = normal(40, 3), np.arange(40) % max(units, 2), []
    y = labels if units == 1 or loss.startswith("Sparse") else np.eye(units)[labels]
    weights = {1: 2.0} if "entropy" in loss else None
    for library, model in twins(activation, units).items():
        model.compile(library.optimizers.SGD(0.5), getattr(library.losses, loss)(**options), metrics=metrics)
        history = model.fit(x, y, 16, 3, 0, shuffle=False, class_weight=weights).history
        results.append(history | {"evaluate": model.evaluate(x, y, verbose=0)})
    assert results[0] == {name: pytest.approx(values, rel=1e-4) for name, values in results[1].items()}


@pytest.mark.parametrize("staircase", [False, True])
@pytest.mark.parametrize("kind", ["ExponentialDecay", "InverseTimeDecay"])
def test_schedules(kind, staircase):
    ours, theirs = (getattr(each.optimizers.schedules, kind)(0.1, 4, 0.5, staircase) for each in (sn, keras))
    assert [ours(step) for step in range(10)] == pytest.approx([float(theirs(step)) for step in range(10)])
