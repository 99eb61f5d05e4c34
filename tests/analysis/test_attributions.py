import numpy as np
import pytest
from helpers import Residual, blobs, normal, small_cnn

import scratchnet as sn
from scratchnet import layers
from scratchnet.analysis import grad_cam, shap_values


@pytest.mark.parametrize("logits", [False, True])
def test_shap_values_of_a_linear_model_are_exact(logits):
    dense = layers.Dense(3, "softmax" if logits else None, bias_initializer="uniform")
    model = sn.Sequential([sn.Input((4, 5, 2)), layers.Flatten(), dense])
    images, background = normal(2, 4, 5, 2), normal(7, 4, 5, 2, seed=1)
    expected = dense.kernel.T.reshape(3, 4, 5, 2) * (images - background.mean(axis=0))[:, None]
    np.testing.assert_allclose(shap_values(model, images, background, samples=10, logits=logits), expected, atol=1e-5)


def test_shap_values_sum_to_the_outputs_difference_from_the_backgrounds(gpu):
    model, (x, y) = small_cnn(device=gpu), blobs()
    model.fit(x, y, epochs=3, verbose=0)
    weights = model.get_weights()
    difference = model.predict(x[:3], verbose=0) - model.predict(x[3:9], verbose=0).mean(axis=0)
    assert np.abs(difference).max() > 0.3
    np.testing.assert_allclose(
        shap_values(model, x[:3], x[3:9], samples=900).sum(axis=(2, 3, 4)), difference, atol=0.01
    )
    np.testing.assert_equal(model.get_weights(), weights)


def class_activation_model():
    conv = layers.Conv2D(4, 3, padding="same", activation="relu")
    return sn.Sequential([sn.Input((6, 7, 1)), conv, layers.GlobalAveragePooling2D(), layers.Dense(3, "softmax")])


def class_activation_map(model, images, classes):
    """After global average pooling, Grad-CAM's weights are the classifier's own."""
    (maps,) = sn.analysis.feature_maps(model, images).values()
    return np.maximum(np.einsum("nhwc,cn->nhw", maps, model.layers[-1].kernel[:, classes]), 0)


@pytest.mark.parametrize("members", [1, 2])
def test_grad_cam_equals_the_class_activation_map(members):
    models, images, classes = [class_activation_model() for _ in range(members)], normal(2, 6, 7, 1), [2, 0]
    expected = sum(class_activation_map(model, images, classes) for model in models)
    model = models[0] if members == 1 else sn.Sequential([sn.Input((6, 7, 1)), layers.Ensemble(models)])
    np.testing.assert_allclose(
        grad_cam(model, images, classes), expected / expected.max(axis=(1, 2), keepdims=True), atol=1e-5
    )


def residual_model(block=layers.Residual):
    body = layers.Chain([layers.Conv2D(2, 3, padding="same"), layers.ReLU()])
    stack = [layers.Conv2D(2, 1), block(body), layers.GlobalAveragePooling2D(), layers.Dense(3, "softmax")]
    return sn.Sequential([sn.Input((6, 6, 1)), *stack], dtype="float64"), normal(40, 6, 6, 1)


@pytest.mark.parametrize("block", [layers.Residual, Residual])
def test_activations_and_feature_maps_see_inside_blocks(block):
    model, x = residual_model(block)
    seen = sn.analysis.activations(model, x)
    np.testing.assert_allclose(seen["dense"], model.predict(x, verbose=0))
    np.testing.assert_allclose(seen["relu"], np.maximum(seen["conv2d_1"], 0))
    np.testing.assert_allclose(seen["residual"], seen["conv2d"] + seen["relu"])
    assert list(sn.analysis.feature_maps(model, x)) == ["conv2d", "conv2d_1"]


def test_grad_cam_uses_the_last_convolution_inside_a_block():
    model, x = residual_model()
    evidence = np.maximum(sn.analysis.activations(model, x)["relu"] @ model.layers[-1].kernel[:, 1], 0)
    expected = evidence / np.maximum(evidence.max(axis=(1, 2), keepdims=True), 1e-30)
    assert expected.any()
    np.testing.assert_allclose(grad_cam(model, x, classes=1), expected, atol=1e-5)
