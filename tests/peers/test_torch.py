"""Layers against PyTorch's functions, in float64."""

import numpy as np
import pytest
import torch
from helpers import normal, run_layer
from torch.nn import functional

import scratchnet as sn
from scratchnet import layers
from scratchnet.backend import solo_step


def conv(**options):
    return lambda x, kernel, bias: functional.conv2d(x, kernel.permute(3, 2, 0, 1), bias, **options)


def assert_agrees(layer, function, x):
    """`function` takes images as (N, C, H, W), then the layer's trainable weights."""
    dy = normal(len(x), *layer.connect(x.shape[1:]), seed=1, dtype=np.float64)
    ours = run_layer(layer, x, dy)
    tensors = [torch.tensor(array, requires_grad=True) for array in (x, *(w.value for w in layer.trainable_weights))]
    y = function(tensors[0].movedim(-1, 1), *tensors[1:]).movedim(1, -1)
    for actual, expected in zip(ours, [y, *torch.autograd.grad(y, tensors, torch.tensor(dy))], strict=True):
        np.testing.assert_allclose(actual, expected.detach().numpy(), atol=1e-9)


@pytest.mark.parametrize(
    ("layer", "function"),
    [
        (layers.Conv2D(40, 5, padding="same"), conv(padding=2)),
        (layers.Conv2D(40, 3), conv()),
        (layers.Conv2D(3, (2, 3), strides=(3, 2), dilation_rate=2), conv(stride=(3, 2), dilation=2)),
        (layers.MaxPooling2D(3, 2), lambda x: functional.max_pool2d(x, 3, 2)),
        (layers.AveragePooling2D(3, 1, "same"), lambda x: functional.avg_pool2d(x, 3, 1, 1, count_include_pad=False)),
        (layers.GlobalAveragePooling2D(), lambda x: x.mean((2, 3))),
        (layers.GlobalMaxPooling2D(), lambda x: x.amax((2, 3))),
        (layers.BatchNormalization(), lambda x, *w: functional.batch_norm(x, None, None, *w, training=True, eps=1e-3)),
        (layers.LeakyReLU(0.1), lambda x: functional.leaky_relu(x, 0.1)),
        (layers.Softmax(), lambda x: x.softmax(1)),
        (layers.UnitNormalization(), functional.normalize),
    ],
)
def test_forward_and_backward(layer, function):
    assert_agrees(layer, function, normal(16, 13, 12, 32, dtype=np.float64))


def test_pooling_breaks_ties_the_same_way():
    x = np.sign(normal(4, 9, 8, 3, dtype=np.float64))
    assert_agrees(layers.MaxPooling2D(3, 2), lambda x: functional.max_pool2d(x, 3, 2), x)


@pytest.mark.parametrize(("fill_mode", "padding_mode"), [("nearest", "border"), ("constant", "zeros")])
def test_random_affine_samples_as_grid_sample_does(fill_mode, padding_mode):
    layer = layers.RandomAffine(rotation=30, shift=0.2, zoom=0.3, shear=15, fill_mode=fill_mode)
    rows, columns = layer.source_points((9, 7, 4, 2), solo_step(4, np.float64, training=True))
    grid = torch.tensor(np.stack([columns / 3 - 1, rows / 4 - 1], axis=-1)).permute(2, 0, 1, 3)
    x = normal(4, 9, 7, 2, dtype=np.float64)
    assert_agrees(layer, lambda x: functional.grid_sample(x, grid, padding_mode=padding_mode, align_corners=True), x)


def test_smoothed_cross_entropy():
    logits, labels = torch.tensor(normal(6, 5, dtype=np.float64), requires_grad=True), np.arange(6) % 5
    expected = functional.cross_entropy(logits, torch.tensor(labels), label_smoothing=0.2, reduction="none")
    expected.sum().backward()
    loss = sn.losses.SparseCategoricalCrossentropy(label_smoothing=0.2)
    value, gradient = loss.value_and_gradient(labels, logits.detach().numpy(), solo_step(6, np.float64))
    np.testing.assert_allclose(value, expected.detach().numpy())
    np.testing.assert_allclose(gradient, logits.grad.numpy())
