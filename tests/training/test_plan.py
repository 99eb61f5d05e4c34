import numpy as np
from helpers import normal, run_layer
from hypothesis import given, settings
from hypothesis import strategies as st
from strategies import convs, pools

import scratchnet as sn
from scratchnet import layers
from scratchnet.training.plan import plan


@settings(max_examples=80)
@given(convs(), st.sampled_from([[], ["relu"], ["tanh"], ["leaky_relu", "relu"]]), pools(layers.MaxPooling2D))
def test_planning_changes_no_output_and_no_gradient(conv, between, pool):
    samples, height, width, channels = conv[1]
    x = normal(samples, height + 9, width + 9, channels, dtype=np.float64)
    model = sn.Sequential([conv[0], *map(layers.Activation, between), pool[0]])
    expected = run_layer(model, x)
    planned = plan(model)
    planned.output_shape = model.output_shape
    for actual, wanted in zip(run_layer(planned, x), expected, strict=True):
        np.testing.assert_allclose(actual, wanted, atol=1e-10)


def test_pooling_moves_ahead_of_relu_across_nested_models():
    inner = sn.Sequential([layers.Conv2D(2, 3), layers.ReLU()])
    model = sn.Sequential([sn.Input((8, 8, 1)), inner, layers.MaxPooling2D()])
    assert [type(layer).__name__ for layer in plan(model).layers] == ["PooledConv", "ReLU"]
