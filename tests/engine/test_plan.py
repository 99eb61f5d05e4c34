import numpy as np
import pytest
from helpers import normal, run_layer
from hypothesis import given, settings
from hypothesis import strategies as st
from mutation import edit
from strategies import convs, pools

import scratchnet as sn
from scratchnet import layers
from scratchnet.backend import solo_step
from scratchnet.engine.convolution import no_transform
from scratchnet.engine.plan import Planner

FOLLOWERS = [
    *(lambda name=name: layers.Activation(name) for name in ("relu", "tanh", "leaky_relu")),
    lambda: layers.BatchNormalization(gamma_initializer="uniform", beta_initializer="uniform"),
    lambda: layers.BatchNormalization(trainable=False),
]
followers = st.lists(st.sampled_from(FOLLOWERS), max_size=2).map(lambda makers: [make() for make in makers])


@settings(max_examples=150)
@given(convs(), followers, st.none() | pools(layers.MaxPooling2D), followers, st.booleans())
def test_planning_changes_no_output_and_no_gradient(tiny_blocks, conv, between, pool, after, training):
    samples, height, width, channels = conv[1]
    x = normal(samples, height + 9, width + 9, channels, dtype=np.float64)
    model = sn.Sequential([conv[0], *between, *([pool[0]] if pool else []), *after], dtype="float64")
    expected = run_layer(model, x, training=training)
    np.testing.assert_allclose(model.predict(x, verbose=0), run_layer(model, x, training=False)[0], atol=1e-10)
    for got, wanted in zip(run_layer(model, x, training=training, fast=True), expected, strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-8)


def test_the_moving_mean_includes_the_bias_before_it():
    dense, norm = layers.Dense(2, bias_initializer=sn.initializers.Constant(5)), layers.BatchNormalization()
    model, x = sn.Sequential([sn.Input((3,)), dense, norm]), normal(8, 3)
    expected = (x @ dense.kernel + 5).mean(axis=0)
    model.compile("sgd", "mse")
    model.train_on_batch(x, normal(8, 2))
    np.testing.assert_allclose(norm.moving_mean, expected, rtol=1e-5)


def test_convolution_relu_and_pooling_are_reordered_across_nested_models():
    inner = sn.Sequential([layers.Conv2D(2, 3), layers.ReLU()])
    model = sn.Sequential([sn.Input((8, 8, 1)), inner, layers.MaxPooling2D()])
    Planner(no_transform).plan(model)
    conv, relu = model.layers
    assert type(conv.convolve.__self__.pool) is layers.MaxPooling2D
    assert type(relu) is layers.ReLU


def test_rounding_on_blank_pixels_is_not_blown_up():
    convs = [layers.Conv2D(32, 5, padding="same", use_bias=False) for _ in range(2)]
    stack = [layers.Rescaling(1 / 255), *convs, layers.UnitNormalization(), layers.Flatten(), layers.Dense(10)]
    model, x = sn.Sequential([sn.Input((28, 28, 1)), *stack]), sn.data.generated_digits(32).images
    np.testing.assert_allclose(model.predict(x, verbose=0), model.predict(x, 1, verbose=0), atol=1e-3)


def test_a_body_used_twice_adds_up_its_gradients():
    body = layers.Chain([layers.Conv2D(2, 3, padding="same"), layers.BatchNormalization(trainable=False)])
    assert sn.gradcheck(layers.TestTimeAugmentation(body, [layers.Affine(zoom=0.1)]), (2, 5, 5, 2)).ok


CONVOLUTIONS = {
    "Conv2D": lambda: layers.Conv2D(4, 3, use_bias=False),
    "DepthwiseConv2D": lambda: layers.DepthwiseConv2D(3, depth_multiplier=2),
    "SeparableConv2D": lambda: layers.SeparableConv2D(4, 3),
}


def normalized_and_pooled(conv):
    stack = [sn.Input((12, 12, 2)), conv, layers.BatchNormalization(), layers.ReLU(), layers.MaxPooling2D(3, 2, "same")]
    model = sn.Sequential(stack, dtype="float64")
    *others, variance = (normal(*each.shape, seed=n) for n, each in enumerate(model.get_weights()))
    model.set_weights([*others, variance**2])
    return model, normal(4, 12, 12, 2, dtype=np.float64)


@pytest.mark.parametrize("kind", CONVOLUTIONS)
def test_inference_folds_batch_norm_and_follows_its_weights(kind):
    model, x = normalized_and_pooled(CONVOLUTIONS[kind]())
    for _ in range(3):
        np.testing.assert_allclose(model.predict(x, verbose=0), run_layer(model, x, training=False)[0], atol=1e-10)
        model.layers[1].gamma[::2] *= -2
    Planner(no_transform).plan(model, solo_step(len(x), np.float64))
    assert layers.BatchNormalization not in map(type, model.layers)


def test_an_edited_batch_norm_is_not_folded(monkeypatch):
    edit(monkeypatch, layers.BatchNormalization.forward, "self.gamma * x_hat", "self.gamma * abs(x_hat)")
    model, x = normalized_and_pooled(CONVOLUTIONS["Conv2D"]())
    with pytest.warns(UserWarning, match="Conv2D and BatchNormalization has been changed"):
        np.testing.assert_allclose(model.predict(x, verbose=0), run_layer(model, x, training=False)[0], atol=1e-10)


def test_pooling_follows_a_depthwise_convolution_and_its_relu():
    stack = [sn.Input((8, 8, 2)), layers.DepthwiseConv2D(3), layers.ReLU(), layers.MaxPooling2D()]
    model, x = sn.Sequential(stack), normal(2, 8, 8, 2)
    np.testing.assert_allclose(model.predict(x, verbose=0), run_layer(model, x)[0], atol=1e-5)


def test_a_body_that_is_planned_twice_keeps_its_pooling():
    stack = [layers.Conv2D(2, 3), layers.MaxPooling2D(), layers.BatchNormalization(gamma_initializer="uniform")]
    body = layers.Chain([*stack, layers.GlobalAveragePooling2D()])
    model = sn.Sequential([sn.Input((8, 8, 1)), layers.Ensemble([body, layers.Chain([layers.Rescaling(2), body])])])
    x = normal(4, 8, 8, 1)
    np.testing.assert_allclose(model.predict(x, verbose=0), run_layer(model, x, training=False)[0], atol=1e-5)
