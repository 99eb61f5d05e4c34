import numpy as np
import pytest
from helpers import Residual, Scale, blobs, small_cnn
from mutation import edit

import scratchnet as sn
from scratchnet import layers
from scratchnet.engine import simplify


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


class FlatSigmoid(layers.Sigmoid):
    def backward(self, dy, y, step):
        return dy * 0.25, {}


def test_a_layer_is_checked_at_a_useful_scale_and_the_first_wrong_one_is_named():
    stack = [layers.Rescaling(1 / 255), layers.Dense(4), FlatSigmoid(), planted(layers.Dense, "bias", 2)(2)]
    report = sn.gradcheck(sn.Sequential([sn.Input((3,)), *stack]))
    assert report.wrong_layer == "flat_sigmoid"
    assert "The first wrong layer is flat_sigmoid (FlatSigmoid): dx is off" in str(report)
    assert not sn.gradcheck(sn.Sequential([sn.Input((3,)), layers.Rescaling(1e-6), FlatSigmoid()]))


def test_the_innermost_wrong_layer_is_named():
    model = sn.Sequential([sn.Input((3,)), Residual(layers.Chain([layers.Dense(3), FlatSigmoid()]))])
    assert sn.gradcheck(model).wrong_layer == "flat_sigmoid"


def mine(forward, backward=lambda self, dy, cache, step: (dy, {}), base=layers.Layer):
    return type("Mine", (base,), {"forward": forward, "backward": backward})()


def test_a_weight_that_starts_at_one_hides_nothing():
    forgetful = mine(Scale.forward, lambda self, dy, x, step: (dy, {"gain": step.channel_sums(dy * x)}), Scale)
    assert sn.gradcheck(forgetful, (4, 3)).wrong_layer == "mine"


def test_a_layer_that_takes_only_positive_values_passes():
    log = mine(lambda self, x, step: (np.log(x), x), lambda self, dy, x, step: (dy / x, {}))
    assert sn.gradcheck(sn.Sequential([sn.Input((3,)), layers.Sigmoid(), log])).ok


@pytest.mark.parametrize(
    ("layer", "explanation"),
    [
        (mine(lambda self, x, step: x), r"forward must return \(y, cache\)"),
        (mine(lambda self, x, step: (x, None), lambda self, dy, x, step: dy), r"must return \(dx, gradients\)"),
        (mine(lambda self, x, step: (x, None), lambda self, dy, x, step: (dy, None)), "as a dict"),
        (mine(lambda self, x, step: (x * x, None), lambda self, dy, x, step: (2 * x * dy, {})), "None for its cache"),
        (mine(Scale.forward, base=Scale), r"\(3,\) gradient for 'gain'"),
        (mine(lambda self, x, step: (x.mean(axis=(1, 2)), None)), r"images are \(H, W, N, C\)"),
    ],
)
def test_a_broken_contract_is_explained(layer, explanation):
    with pytest.raises(ValueError, match=explanation):
        sn.gradcheck(layer, (2, 2, 2, 3))


def test_state_on_self_is_explained():
    layer = mine(
        lambda self, x, step: (setattr(self, "x", x) or x * x, None), lambda self, dy, *_: (2 * self.x * dy, {})
    )
    report = sn.gradcheck(layer, (4, 3))
    assert not report.ok
    assert "backward reads what forward left in self.x" in str(report)


def test_code_for_batch_first_images_is_explained():
    def centred(x):
        return x - x.mean(axis=(1, 2), keepdims=True)

    layer = mine(lambda self, x, step: (centred(x), None), lambda self, dy, *_: (centred(dy), {}))
    report = sn.gradcheck(layer, (2, 4, 4, 3))
    assert not report.ok
    assert "depends on another's input. Inside a model, images are (H, W, N, C)" in str(report)


def test_a_fault_of_the_fast_path_alone_is_caught(monkeypatch):
    edit(monkeypatch, simplify._without_where, "condition * (1 - slope)", "condition * (1.01 - slope)")
    report = sn.gradcheck(layers.LeakyReLU(), (4, 3))
    assert not report.ok
    assert "right, but the fast path's are not" in str(report)


def test_gradients_are_those_that_training_applies(workers):
    workers(2)
    model, (x, y) = small_cnn(sn.optimizers.SGD(1), dtype="float64"), blobs(8)
    model.train_on_batch(x, y)
    gradients, before = model.gradients(x, y), {weight.path: weight.numpy() for weight in model.trainable_weights}
    model.train_on_batch(x, y)
    assert list(gradients) == list(before)
    for weight in model.trainable_weights:
        np.testing.assert_allclose(before[weight.path] - weight.value, gradients[weight.path], atol=1e-12)
