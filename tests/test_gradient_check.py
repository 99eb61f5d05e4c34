import numpy as np
import pytest
from helpers import Residual, Scale, small_cnn

import scratchnet as sn
from scratchnet import layers


def planted(kind, tensor, factor):
    class Wrong(kind):
        def backward(self, dy, cache, step):
            dx, grads = super().backward(dy, cache, step)
            if tensor == "input":
                return dx * factor, grads
            return dx, grads | {tensor: grads[tensor] * factor}

    return Wrong


def failures(report):
    return [line.split()[0] for line in str(report).splitlines() if line.endswith("FAILED")]


@pytest.mark.parametrize("tensor", ["input", "kernel", "bias"])
@pytest.mark.parametrize("factor", [2, 1.001, 0, np.nan])
def test_a_planted_error_fails_its_tensor_only(tensor, factor):
    report = sn.gradcheck(planted(layers.Conv2D, tensor, factor)(3, 3, activation="relu"), (2, 6, 6, 2))
    assert not report.ok
    assert [name.split("/")[-1] for name in failures(report)] == [tensor]


def test_batch_norm_without_its_batch_terms_fails():
    class Naive(layers.BatchNormalization):
        def backward(self, dy, cache, step):
            return dy * self.gamma * cache[1], super().backward(dy, cache, step)[1]

    assert failures(sn.gradcheck(Naive(), (5, 3))) == ["input"]


@pytest.mark.parametrize(("factor", "ok"), [(1, True), (2, False)])
@pytest.mark.parametrize("tensor", ["input", "kernel", "bias"])
def test_kinks_on_a_blank_image_are_recognised_and_hide_nothing(tensor, factor, ok):
    model = sn.Sequential([planted(layers.Conv2D, tensor, factor)(3, 3), layers.ReLU(), layers.MaxPooling2D()])
    report = sn.gradcheck(model, x=np.zeros((2, 6, 6, 1)))
    assert report.ok == ok
    assert sum(tensor.kinks for tensor in report.tensors) > 0


@pytest.mark.parametrize("training", [True, False])
def test_a_model_passes_and_is_left_as_it_was(training):
    model = small_cnn()
    before = model.get_weights()
    report = sn.gradcheck(model, training=training)
    assert report.ok, report
    assert len(report.tensors) == 1 + len(model.trainable_weights)
    np.testing.assert_equal(model.get_weights(), before)
    assert model.get_weights()[0].dtype == np.float32


def test_a_model_on_the_gpu_can_be_checked(gpu):
    model = small_cnn(device=gpu)
    model.predict_on_batch(np.zeros((1, 8, 8, 1)))
    assert sn.gradcheck(model, entries=2).ok


def test_a_bias_that_batch_norm_cancels_passes():
    assert sn.gradcheck(sn.Sequential([layers.Conv2D(3, 3), layers.BatchNormalization()]), (4, 6, 6, 2)).ok


def test_users_layers_pass_alone_and_nested():
    report = sn.gradcheck(Residual(layers.Chain([Scale(2), layers.Conv2D(3, 3, padding="same")])), (2, 4, 5, 3))
    assert report.ok
    assert [tensor.name for tensor in report.tensors] == ["input", "scale/gain", "conv2d/kernel", "conv2d/bias"]


@pytest.mark.parametrize(
    "loss",
    [
        "mse",
        "categorical_crossentropy",
        "sparse_categorical_crossentropy",
        sn.losses.CategoricalCrossentropy(label_smoothing=0.1),
        sn.losses.SparseCategoricalCrossentropy(label_smoothing=0.3),
    ],
)
def test_losses_pass(loss):
    assert sn.gradcheck(loss, (4, 5)).ok


def test_a_wrong_loss_fails():
    class Halved(sn.losses.MeanSquaredError):
        def value_and_gradient(self, *args):
            value, gradient = super().value_and_gradient(*args)
            return value, gradient / 2

    assert not sn.gradcheck(Halved(), (4, 5)).ok
