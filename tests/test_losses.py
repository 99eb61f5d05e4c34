import numpy as np
import pytest
from helpers import SPARSE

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
