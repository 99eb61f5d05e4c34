"""What must hold for each layer, over shapes and options."""

import copy

import numpy as np
import pytest
from helpers import normal, run_layer
from hypothesis import given, settings
from hypothesis import strategies as st
from strategies import LAYERS

import scratchnet as sn
from scratchnet import layers
from scratchnet.backend import batch_inside, solo_step
from scratchnet.gradient_check.samples import checks

every_layer = pytest.mark.parametrize("kind", LAYERS)


def test_no_layer_is_left_out():
    assert {getattr(layers, name).__name__ for name in layers.__all__} - {"Layer", "Input"} == set(LAYERS)
    assert set(LAYERS) <= {name for name, _ in checks()}


@every_layer
@given(st.data(), st.booleans())
def test_gradients_match_finite_differences(kind, data, training):
    layer, shape = data.draw(LAYERS[kind])
    report = sn.gradcheck(layer, shape, training=training, entries=8)
    assert report.ok, report


@every_layer
@settings(max_examples=10)
@given(st.data(), st.booleans(), st.booleans())
def test_the_gpu_agrees_with_the_cpu(gpu, kind, data, training, fast):
    layer, shape = data.draw(LAYERS[kind])
    on_cpu = run_layer(layer, normal(*shape), training=training)
    on_gpu = run_layer(layer, normal(*shape), training=training, device=gpu, fast=fast)
    for actual, expected in zip(on_gpu, on_cpu, strict=True):
        assert actual.dtype == expected.dtype == np.float32
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)


@every_layer
@settings(max_examples=10)
@given(st.data())
def test_a_pass_changes_neither_its_arguments_nor_the_layer(kind, data):
    layer, shape = data.draw(LAYERS[kind])
    layer.connect(shape[1:])
    before = copy.deepcopy(layer)
    x, step = batch_inside(normal(*shape)).copy(), solo_step(shape[0], training=True)
    x.flags.writeable = False
    y, cache = layer.forward(x, step)
    dy = normal(*y.shape)
    dy.flags.writeable = False
    layer.backpropagate(dy, cache, step)
    assert vars(layer).keys() == vars(before).keys()
    np.testing.assert_equal(layer.get_weights(), before.get_weights())


@every_layer
@settings(max_examples=5)
@given(st.data())
def test_a_saved_layer_behaves_the_same(tmp_path, kind, data):
    layer, shape = data.draw(LAYERS[kind])
    model = sn.Sequential([sn.Input(shape[1:]), layer])
    model.save(tmp_path / "model.npz")
    loaded = sn.load_model(tmp_path / "model.npz")
    np.testing.assert_equal(run_layer(loaded, normal(*shape)), run_layer(model, normal(*shape)))
