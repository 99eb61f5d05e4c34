"""Small models, data and ways to run one layer, for all tests."""

from dataclasses import dataclass

import numpy as np

import scratchnet as sn
from scratchnet import layers
from scratchnet.backend import batch_first, get_device, to_host
from scratchnet.engine import Batch, Engine, Examples, jobs

SPARSE = "sparse_categorical_crossentropy"


def normal(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def relative_error(actual, expected):
    assert actual.shape == expected.shape
    return np.linalg.norm(actual - expected) / max(np.linalg.norm(expected), 1e-30)


@dataclass(frozen=True)
class Passes(jobs.Predict):
    """y, dx and each worker's gradients."""

    weights: tuple = ()
    training: bool = True
    with_backward = True

    def run(self, chain, examples, step):
        y, cache = chain.forward(jobs.inside(examples.x, step), step)
        dx = chain.backpropagate(jobs.inside(examples.y, step), cache, step)
        return [batch_first(y), batch_first(dx), *(step.gradients[weight][None] for weight in self.weights)]


def run_layer(layer, x, dy=None, *, training=True, device="cpu", number=0, fast=False, planner=None):
    """y, dx and the trainable weights' gradients, all in the callers' layout. dy is random by default."""
    output_shape, model = layer.connect(x.shape[1:]), layers.Chain([layer])
    dy = normal(len(x), *output_shape, seed=1, dtype=x.dtype) if dy is None else dy
    engine = Engine(model, get_device(device), x.dtype, planner=planner)
    engine.eager = not (fast or planner)
    with engine.running():
        job = Passes(tuple(layer.trainable_weights), training)
        y, dx, *shares = map(to_host, engine.run(job, Batch(Examples(x, dy)), number))
    return [y, dx, *(share.sum(axis=0) for share in shares)]


def blobs(rows=96, classes=3, side=8, seed=0):
    """Noisy float images with a bright band whose place is the class."""
    rng = np.random.default_rng(seed)
    labels = np.arange(rows) % classes
    band = np.arange(side) * classes // side == labels[:, None]
    return (rng.random((rows, side, side, 1)) * 100 + 150 * band[:, :, None, None]).astype(np.float32), labels


def small_cnn(optimizer=None, device="cpu", dtype="float32", seed=0):
    """Everything that has state or randomness, on 8×8 images of 3 classes."""
    sn.utils.set_random_seed(seed)
    model = sn.Sequential(
        [
            sn.Input((8, 8, 1)),
            layers.Rescaling(1 / 255),
            layers.RandomAffine(rotation=5, shift=0.05, zoom=0.05, shear=5),
            layers.Conv2D(6, 3, padding="same", activation="relu", kernel_regularizer=sn.regularizers.L2(1e-3)),
            layers.MaxPooling2D(),
            layers.BatchNormalization(),
            layers.SpatialDropout2D(0.1),
            layers.Flatten(),
            layers.Dense(12, use_bias=False),
            layers.BatchNormalization(),
            layers.LeakyReLU(0.1),
            layers.Dropout(0.1),
            layers.Dense(3, activation="softmax"),
        ],
        device=device,
        dtype=dtype,
    )
    model.compile(optimizer or sn.optimizers.Adam(0.01), SPARSE, ["accuracy"])
    return model


def assert_same_weights(first, second, tolerance=0.0):
    for a, b in zip(first.get_weights(), second.get_weights(), strict=True):
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)


class Scale(layers.Layer):
    """A user's own layer: one gain for each channel."""

    def __init__(self, start=1.0, **kwargs):
        super().__init__(**kwargs)
        self.start = start

    def build(self, input_shape):
        self.gain = self.add_weight("gain", input_shape[-1:], sn.initializers.Constant(self.start))

    def forward(self, x, step):
        return x * self.gain, x

    def backward(self, dy, x, step):
        return dy * self.gain, {"gain": step.channel_sums(dy * x)}


class Residual(layers.Layer):
    """A user's own layer with another inside it."""

    def __init__(self, body, **kwargs):
        super().__init__(**kwargs)
        self.body = body

    def build(self, input_shape):
        self.body.connect(input_shape)

    def forward(self, x, step):
        y, cache = self.body.forward(x, step)
        return x + y, cache

    def backward(self, dy, cache, step):
        return dy + self.body.backpropagate(dy, cache, step), {}
