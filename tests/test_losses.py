import numpy as np
import pytest
from helpers import SPARSE, normal

import scratchnet as sn
from scratchnet import layers, losses
from scratchnet.backend import solo_step


def evaluate(head, loss, logits, targets):
    model = sn.Sequential([sn.Input(np.shape(logits)[1:]), *head])
    model.compile("sgd", loss)
    return model.evaluate(logits, targets, verbose=0)


def test_huge_logits_give_exact_losses_and_finite_gradients():
    logits = np.float32([[1000, 0], [-1000, -1000]])
    value, gradient = losses.get(SPARSE).value_and_gradient(np.array([1, 0]), logits, solo_step(2))
    np.testing.assert_allclose(value, [1000, 0.6931], rtol=1e-4)
    np.testing.assert_allclose(gradient, [[1, -1], [-0.5, 0.5]], rtol=1e-6)
    assert evaluate([layers.Softmax()], SPARSE, logits, [1, 0]) == pytest.approx(500.3466)


def test_a_sigmoid_output_trains_as_softmax():
    assert evaluate([layers.Activation("sigmoid")], SPARSE, [[2, 0, 0]], [0]) == pytest.approx(0.2395, abs=1e-4)


def test_sparse_and_one_hot_targets_agree_with_smoothing():
    logits, labels = np.log([[0.5, 0.25, 0.25]]), [0]
    expected = -(0.8 * np.log(0.5) + 0.2 * np.log(0.25))
    for kind, targets in [
        (losses.SparseCategoricalCrossentropy, labels),
        (losses.CategoricalCrossentropy, sn.utils.to_categorical(labels, 3)),
    ]:
        loss = kind(from_logits=True, label_smoothing=0.3)
        assert evaluate([layers.Identity()], loss, logits, targets) == pytest.approx(expected)


def test_cross_entropy_without_softmax_must_say_from_logits():
    with pytest.raises(ValueError, match="from_logits=True"):
        evaluate([layers.Dense(3)], SPARSE, [[1, 2]], [0])


def test_squared_error_does_not_broadcast_a_column_against_a_row():
    assert evaluate([layers.Identity()], "mse", [[1], [2]], [1, 4]) == pytest.approx(2)


def test_a_loss_can_be_called_on_predictions():
    probabilities = [[0.25, 0.75], [0.5, 0.5]]
    assert sn.losses.SparseCategoricalCrossentropy()([0, 1], probabilities) == pytest.approx(np.log(8) / 2)
    assert sn.losses.CategoricalCrossentropy(from_logits=True)([[1, 0]], [[0, np.log(3)]]) == pytest.approx(np.log(4))
    assert sn.losses.MeanSquaredError()([[0, 0], [0, 1]], probabilities) == pytest.approx(0.28125)


def test_binary_cross_entropy_is_exact_at_huge_logits():
    logits, targets = np.float32([[1000, -1000], [0, 1000]]), np.array([[0, 0], [1, 1]])
    value, gradient = losses.BinaryCrossentropy().value_and_gradient(targets, logits, solo_step(2))
    np.testing.assert_allclose(value, [500, np.log(2) / 2], rtol=1e-6)
    np.testing.assert_allclose(gradient, [[0.5, 0], [-0.25, 0]])
    assert evaluate([layers.Sigmoid()], "binary_crossentropy", logits, targets) == pytest.approx(value.mean())


@pytest.mark.parametrize("ending", ["sigmoid", "softmax", "reshaped", "ensemble"])
def test_binary_cross_entropy_trains_on_the_probabilities_that_predict_gives(ending):
    head = {
        "reshaped": [layers.Dense(2, "sigmoid"), layers.Reshape((2, 1))],
        "ensemble": [layers.Ensemble([layers.Dense(2, "sigmoid"), layers.Dense(2, "sigmoid")])],
    }.get(ending) or [layers.Dense(2, ending)]
    model, x, y = sn.Sequential([sn.Input((3,)), *head], dtype="float64"), normal(4, 3), np.eye(4, 2)
    model.compile("sgd", losses.BinaryCrossentropy(label_smoothing=0.2))

    def loss():
        p, t = model.predict(x, verbose=0).reshape(4, 2), 0.1 + 0.8 * y
        return -np.mean(t * np.log(p) + (1 - t) * np.log(1 - p))

    before, slope = loss(), next(iter(model.gradients(x, y).values()))[0, 0]
    assert model.evaluate(x, y, verbose=0) == pytest.approx(before)
    model.weights[0].value[0, 0] += 1e-7
    assert slope == pytest.approx((loss() - before) / 1e-7, rel=1e-4)


def test_class_weight_applies_to_one_unit():
    model = sn.Sequential([sn.Input((1,)), layers.Sigmoid()])
    model.compile("sgd", losses.binary_crossentropy)
    assert model.train_on_batch([0, 0, 0], [0, 1, 1], class_weight={1: 4}) == pytest.approx(3 * np.log(2))


@pytest.mark.parametrize(
    ("head", "loss", "targets", "message"),
    [
        (layers.Dense(1), "binary_crossentropy", [0], r"sigmoid.*BinaryCrossentropy\(from_logits=True\)"),
        (layers.Sigmoid(), "binary_crossentropy", [255], "from 0 to 1; got 255"),
        (layers.Sigmoid(), SPARSE, [0], "suits .binary_crossentropy"),
        (layers.Sigmoid(), lambda y_true, y_pred: 0, [0], "Subclass sn.losses.Loss"),
    ],
)
def test_a_loss_that_does_not_suit_is_refused(head, loss, targets, message):
    with pytest.raises(ValueError, match=message):
        evaluate([head], loss, [[1]], targets)


def test_a_loss_function_gives_each_samples_loss():
    np.testing.assert_allclose(losses.binary_crossentropy([[1], [0]], [[0.5], [0.75]]), np.log([2, 4]))
    np.testing.assert_allclose(losses.mae([[1, 2]], [[2, 0]]), [1.5])
    assert type(losses.get(losses.categorical_crossentropy)) is losses.CategoricalCrossentropy


def test_keras_options_pass_only_at_their_defaults():
    losses.BinaryCrossentropy(reduction="sum_over_batch_size", name="bce")
    with pytest.raises(ValueError, match="supports only reduction='sum_over_batch_size'"):
        losses.MeanSquaredError(reduction="sum")


def test_an_edited_sigmoid_is_not_skipped(monkeypatch):
    model = sn.Sequential([sn.Input((1,)), layers.Dense(1, "sigmoid", kernel_initializer="zeros")])
    model.compile("sgd", "binary_crossentropy")
    monkeypatch.setattr(layers.Sigmoid, "backward", lambda self, dy, y, step: (dy * y, {}))
    with pytest.warns(UserWarning, match="Sigmoid has been changed"):
        assert model.gradients([[1]], [1])["dense/bias"] == pytest.approx(-1)  # and not −1/2
