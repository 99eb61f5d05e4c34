import math

import numpy as np
import pytest
from helpers import normal, run_layer

import scratchnet as sn
from scratchnet import activations, layers
from scratchnet.layers.activations import BY_NAME


def test_gelu_is_exact_to_the_rounding_of_float32():
    x = np.linspace(-12, 12, 2001)[None]
    phi = np.vectorize(math.erfc)(-x / math.sqrt(2)) / 2
    y, dx = run_layer(layers.GELU(), x, np.ones_like(x))
    np.testing.assert_allclose(y, x * phi, rtol=0, atol=1e-7)
    np.testing.assert_allclose(dx, phi + x * np.exp(-x * x / 2) / math.sqrt(2 * math.pi), rtol=0, atol=1e-6)


@pytest.mark.parametrize("name", ["elu", "gelu", "swish"])
def test_far_from_zero_an_activation_is_flat_or_the_identity(name):
    x = np.float32([[-1e9, -200, 200, 1e9]])
    y, dx = run_layer(layers.Activation(name), x, np.ones_like(x))
    np.testing.assert_array_equal(y, np.maximum(x, -1 if name == "elu" else 0))
    np.testing.assert_array_equal(dx, [[0, 0, 1, 1]])


@pytest.mark.parametrize("name", BY_NAME)
def test_an_activation_function_is_its_name(name):
    function, x = getattr(activations, name), 5 * normal(3, 4)
    expected = run_layer(layers.Activation(name), x)[0]
    np.testing.assert_array_equal(function(x), expected)
    np.testing.assert_array_equal(run_layer(layers.Activation(function), x)[0], expected)


def test_activation_functions_take_options():
    np.testing.assert_array_equal(activations.relu([-2, 9], max_value=6), [0, 6])
    np.testing.assert_array_equal(activations.leaky_relu([-2, 9], negative_slope=0.5), [-1, 9])


def test_a_function_of_ones_own_is_not_taken_for_a_built_in_one():
    def relu(x):
        return x

    with pytest.raises(ValueError, match="activation must be one of"):
        layers.Dense(2, relu)


def test_flips_are_drawn_for_each_image_and_axis():
    x = np.broadcast_to(np.float32([[0, 1], [2, 3]])[..., None], (400, 2, 2, 1))
    for mode, corners in {"horizontal": [0, 1], "vertical": [0, 2], "horizontal_and_vertical": [0, 1, 2, 3]}.items():
        seen, counts = np.unique(run_layer(layers.RandomFlip(mode, seed=1), x)[0][:, 0, 0], return_counts=True)
        assert seen.tolist() == corners
        assert counts.min() > 0.7 * len(x) / len(corners)


def test_one_factor_is_a_range_on_both_sides_of_zero():
    ramp = np.broadcast_to(np.arange(20, dtype=np.float32)[:, None, None], (300, 20, 1, 1))
    moves = 10 - run_layer(layers.RandomTranslation(0.2, 0, seed=1), ramp)[0][:, 10]
    np.testing.assert_allclose([moves.min(), moves.max()], [-4, 4], atol=0.2)
    for factor in (30, (0, 1, 1), "0.1"):
        with pytest.raises(ValueError, match="factor must be"):
            layers.RandomRotation(factor)


@pytest.mark.parametrize(
    ("name", "deviation"),
    [("normal", 0.05), ("truncated_normal", 0.044), ("lecun_normal", 0.1), ("LecunUniform", 0.1), ("HeNormal", 0.141)],
)
def test_initializers_by_name(name, deviation):
    assert sn.initializers.get(name)((100, 400)).std() == pytest.approx(deviation, rel=0.02)


def test_keras_arguments_pass_at_their_defaults_only():
    layers.Conv2D(2, 3, data_format="channels_last", groups=1, kernel_constraint=None, activity_regularizer=None)
    layers.Dropout(0.1, noise_shape=None, dtype="float32")
    with pytest.raises(ValueError, match=r"Conv2D supports only groups=1; got 2.*DepthwiseConv2D"):
        layers.Conv2D(2, 3, groups=2)
    with pytest.raises(ValueError, match="channels last"):
        layers.MaxPooling2D(data_format="channels_first")
    with pytest.raises(TypeError, match="unexpected keyword argument 'filter'"):
        layers.Dense(2, filter=2)
    with pytest.raises(TypeError, match="Write depthwise_initializer"):
        layers.SeparableConv2D(2, 3, kernel_initializer="ones")
