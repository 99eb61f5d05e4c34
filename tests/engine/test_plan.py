import numpy as np
from helpers import normal, run_layer
from hypothesis import given, settings
from hypothesis import strategies as st
from strategies import convs, pools

import scratchnet as sn
from scratchnet import layers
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
