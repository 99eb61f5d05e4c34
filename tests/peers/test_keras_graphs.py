"""The same functional programs in Keras and in scratchnet."""

import random

import keras
import numpy as np
import pytest
import torch
from helpers import normal, relative_error, run_layer

import scratchnet as sn

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # from inside Keras


def squeeze_excitation(k):
    inputs = k.Input((6, 5, 4))
    x = k.layers.Conv2D(4, 3, padding="same")(inputs)
    gates = k.layers.Dense(4, activation="sigmoid")(k.layers.Dense(2)(k.layers.GlobalAveragePooling2D()(x)))
    x = k.layers.average([k.layers.multiply([x, gates]), k.layers.Multiply()([k.layers.Reshape((1, 1, 4))(gates), x])])
    return k.Model(inputs, k.layers.add([x, k.layers.Conv2D(1, 1)(inputs), gates]))


def inception(k):
    inputs = k.Input((6, 5, 4))
    deep = k.layers.Conv2D(2, 3, padding="same")(k.layers.BatchNormalization()(k.layers.Conv2D(3, 1)(inputs)))
    x = k.layers.concatenate([k.layers.Conv2D(1, 1)(inputs), deep, inputs])
    return k.Model(inputs, k.layers.Concatenate(axis=2)([x, k.layers.Conv2D(7, (1, 2))(x)]))


def nested_in_inference(k):
    inner, inputs = k.Input((3,)), k.Input((3,))
    base = k.Model(inner, k.layers.BatchNormalization()(k.layers.Dense(3)(inner)) * inner)
    return k.Model(inputs, k.layers.Dense(2)(0.5 * base(k.layers.BatchNormalization()(inputs + 1), training=False)))


def drawn(seed):
    def program(k):
        rng, tensors = random.Random(seed), [k.Input((3,))]
        dense = [k.layers.Dense(3, activation="tanh") for _ in range(6)]  # some are shared
        for _ in range(14):
            a, b = rng.choices(tensors[-4:], k=2)
            tensors.append(rng.choice(dense)(a) if rng.random() < 0.6 else a + b)
        return k.Model(tensors[0], k.layers.concatenate(tensors[-3:]))

    return program


@pytest.mark.parametrize("program", [squeeze_excitation, inception, nested_in_inference, *map(drawn, range(8))])
def test_weight_order_outputs_and_gradients(program):
    ours, theirs = program(sn), program(keras)
    theirs.set_weights([w + 0.1 * np.abs(normal(*w.shape)) for w in theirs.get_weights()])
    ours.set_weights(theirs.get_weights())
    x, dy = normal(3, *ours.input_shape), normal(3, *ours.output_shape, seed=1)
    y = theirs(inputs := torch.tensor(x, requires_grad=True), training=True)
    gradients = torch.autograd.grad(y, [inputs, *(w.value for w in theirs.trainable_weights)], torch.tensor(dy))
    for got, wanted in zip(run_layer(ours, x, dy, fast=True), [y, *gradients], strict=True):
        wanted = wanted.detach().numpy()
        assert relative_error(got, wanted) < 1e-4 or np.abs([got, wanted]).max() < 1e-4  # a bias before BatchNorm


@pytest.mark.parametrize("program", [squeeze_excitation, inception])
def test_layers_have_the_same_names_and_places(program):
    keras.backend.clear_session(free_memory=False)
    assert [layer.name for layer in program(sn).layers] == [layer.name for layer in program(keras).layers]
