import sys

import numpy as np
import pytest
from helpers import normal, relative_error, run_layer
from hypothesis import given, settings
from hypothesis import strategies as st
from strategies import convs, depthwise, fitting_images, paddings, pairs

import scratchnet as sn
from scratchnet import layers
from scratchnet.backend import Window
from scratchnet.backend.cpu import Cpu
from scratchnet.engine.convolution import ALGORITHMS
from scratchnet.engine.convolution.cost import cheapest_transforms, tilings
from scratchnet.engine.plan import Planner


def naive_conv(x, kernel, dy, strides=(1, 1), padding="valid", dilation=(1, 1)):
    """y, dx and dkernel by the definition, in float64. Images are (N, H, W, C)."""
    x, kernel, dy = (array.astype(np.float64) for array in (x, kernel, dy))
    y, dx, dkernel = np.zeros_like(dy), np.zeros_like(x), np.zeros_like(kernel)
    top, left = (
        max((dy.shape[1 + a] - 1) * strides[a] + (kernel.shape[a] - 1) * dilation[a] + 1 - x.shape[1 + a], 0) // 2
        for a in (0, 1)
    )
    assert padding == "same" or top == left == 0
    for row, column, i, j in np.ndindex(*dy.shape[1:3], *kernel.shape[:2]):
        h, w = row * strides[0] + i * dilation[0] - top, column * strides[1] + j * dilation[1] - left
        if 0 <= h < x.shape[1] and 0 <= w < x.shape[2]:
            y[:, row, column] += x[:, h, w] @ kernel[i, j]
            dx[:, h, w] += dy[:, row, column] @ kernel[i, j].T
            dkernel[i, j] += x[:, h, w].T @ dy[:, row, column]
    return y, dx, dkernel


def assert_matches_naive(layer, shape, chosen=None, *, tolerance, dtype=np.float32, **how):
    x = normal(*shape, dtype=dtype)
    dy = normal(shape[0], *layer.connect(shape[1:]), seed=1, dtype=dtype)
    kernel, *bias = layer.get_weights()
    y, dx, dkernel = naive_conv(x, kernel, dy, layer.strides, layer.padding, layer.dilation_rate)
    results = run_layer(layer, x, dy, planner=chosen and Planner(lambda *_: chosen, trusting=True), **how)
    for actual, expected in zip(results, (y + sum(bias), dx, dkernel), strict=False):
        assert relative_error(actual, expected) < tolerance


@st.composite
def transform_convs(draw):
    kernel, strides, padding = draw(pairs(1, 7)), draw(st.just((1, 1)) | pairs(1, 3)), draw(paddings)
    samples, height, width, channels = draw(fitting_images(kernel, padding))
    shape = (samples, height + draw(st.sampled_from([0, 0, 20])), width + draw(st.sampled_from([0, 0, 30])), channels)
    layer = layers.Conv2D(draw(st.integers(1, 3)), kernel, strides, padding)
    window = Window.over(shape[1:], kernel, strides, padding)
    return layer, shape, [draw(st.sampled_from(list(tilings(slide)))) for slide in window]


@settings(max_examples=60)
@given(convs(activations=st.none()), st.booleans(), st.sampled_from([1, 1 << 19]))
def test_im2col_matches_a_naive_loop(monkeypatch, case, fast, cache_bytes):
    monkeypatch.setattr("scratchnet.backend.cpu.Cpu.cache_bytes", cache_bytes)
    assert_matches_naive(*case, tolerance=1e-5, fast=fast)


@settings(max_examples=100)
@given(transform_convs(), st.sampled_from([1, 1 << 19]))
def test_every_tiling_matches_a_naive_loop(monkeypatch, case, cache_bytes):
    monkeypatch.setattr("scratchnet.backend.cpu.Cpu.cache_bytes", cache_bytes)
    assert_matches_naive(*case, tolerance=1e-11, dtype=np.float64)


@settings(max_examples=20)
@given(transform_convs(), st.booleans())
def test_the_transform_runs_on_the_gpu(gpu, monkeypatch, case, has_nvmath):
    with monkeypatch.context() as patch:
        if not has_nvmath:
            patch.setitem(sys.modules, "nvmath.bindings", None)
        assert_matches_naive(*case, tolerance=1e-11, dtype=np.float64, device=gpu)


@given(transform_convs(), st.sampled_from(list(ALGORITHMS)))
def test_the_transform_passes_the_gradient_check(case, algorithm):
    report = sn.gradcheck(*case[:2], entries=4, algorithm=algorithm)
    assert report.ok, report


@pytest.mark.parametrize(
    ("shape", "filters", "kernel", "padding", "stride"),
    [
        ((64, 14, 14, 64), 128, 5, "same", 1),
        ((64, 7, 7, 128), 256, 3, "same", 1),
        ((32, 28, 28, 64), 64, 3, "same", 1),
        ((32, 12, 12, 64), 64, 3, "valid", 1),
        ((8, 40, 70, 32), 32, 3, "same", 1),
        ((8, 45, 33, 24), 40, 7, "valid", 1),
        ((32, 20, 20, 32), 32, (4, 5), "same", 1),
        ((8, 40, 41, 32), 48, 7, "same", 2),
    ],
)
def test_large_layers_choose_the_transform_and_stay_precise(shape, filters, kernel, padding, stride):
    layer = layers.Conv2D(filters, kernel, stride, padding)
    assert_matches_naive(layer, shape, tolerance=1e-5, fast=True)
    assert cheapest_transforms(Cpu().costs, layer.window, shape[0] // 2, shape[3], filters)


def test_dilated_layers_use_im2col():
    assert cheapest_transforms(Cpu().costs, Window.over((14, 14), (5, 5), (1, 1), "same", (2, 2)), 64, 64, 128) is None


def test_pixels_that_no_window_reaches_still_get_a_gradient():
    layer = layers.Conv2D(2, 7, strides=3)
    assert run_layer(layer, normal(2, 16, 16, 1))[1].shape == (2, 16, 16, 1)
    assert sn.gradcheck(layer, (2, 16, 16, 1), entries=512).ok


@pytest.mark.parametrize(
    ("kernel", "stride", "before", "after"), [(4, 1, 1, 2), (3, 2, 0, 1), (5, 1, 2, 2)], ids=["even", "strided", "odd"]
)
def test_same_padding_puts_the_odd_pixel_last(kernel, stride, before, after):
    slide = Window.over((28, 28), (kernel, kernel), (stride, stride), "same").down
    assert (slide.before, slide.padded - slide.before - 28) == (before, after)


@settings(max_examples=40)
@given(convs(st.none(), depthwise), st.sampled_from([1, 1 << 30]))
def test_both_fast_depthwise_forms_match_the_plain_one(monkeypatch, case, shortest_run):
    monkeypatch.setattr("scratchnet.engine.convolution.depthwise.SHORTEST_RUN", shortest_run)
    layer, x = case[0], normal(*case[1], dtype=np.float64)
    trusting = Planner(ALGORITHMS["im2col"], trusting=True)
    for actual, expected in zip(run_layer(layer, x, planner=trusting), run_layer(layer, x), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-10)
