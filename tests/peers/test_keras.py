"""The same definitions, weights and data in Keras and in scratchnet."""

import keras
import numpy as np
import pytest
import torch
from helpers import SPARSE, normal, relative_error, run_layer

import scratchnet as sn

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # from inside Keras

IMAGES, VECTORS = (3, 9, 8, 4), (5, 6)
CASES = [
    ("Conv2D", IMAGES, {"filters": 5, "kernel_size": 3}),
    ("Conv2D", IMAGES, {"filters": 5, "kernel_size": (4, 2), "padding": "same", "activation": "relu"}),
    ("Conv2D", IMAGES, {"filters": 5, "kernel_size": 3, "strides": 2, "padding": "same", "use_bias": False}),
    ("Conv2D", IMAGES, {"filters": 5, "kernel_size": 3, "dilation_rate": (2, 3), "padding": "same"}),
    ("Conv2D", (32, 14, 14, 64), {"filters": 128, "kernel_size": 5, "padding": "same"}),
    ("Conv2DTranspose", IMAGES, {"filters": 5, "kernel_size": (3, 2), "strides": (2, 3)}),
    ("Conv2DTranspose", IMAGES, {"filters": 5, "kernel_size": (3, 4), "strides": 2, "padding": "same"}),
    ("Conv2DTranspose", IMAGES, {"filters": 5, "kernel_size": 3, "dilation_rate": 2, "padding": "same"}),
    ("DepthwiseConv2D", IMAGES, {"kernel_size": 3, "strides": 2, "padding": "same", "depth_multiplier": 2}),
    ("DepthwiseConv2D", IMAGES, {"kernel_size": (2, 3), "dilation_rate": 2, "use_bias": False}),
    ("SeparableConv2D", IMAGES, {"filters": 5, "kernel_size": 3, "depth_multiplier": 2, "activation": "elu"}),
    ("UpSampling2D", IMAGES, {}),
    ("UpSampling2D", IMAGES, {"size": (2, 3), "interpolation": "bilinear"}),
    ("Resizing", IMAGES, {"height": 4, "width": 13}),
    ("Resizing", IMAGES, {"height": 5, "width": 24, "interpolation": "nearest"}),
    ("LayerNormalization", IMAGES, {}),
    ("LayerNormalization", IMAGES, {"axis": (3, 1), "center": False}),
    ("LayerNormalization", VECTORS, {"scale": False, "epsilon": 0.1}),
    ("ELU", IMAGES, {"alpha": 0.5}),
    ("ReLU", IMAGES, {"max_value": 1}),
    *(("Activation", IMAGES, {"activation": name}) for name in ("elu", "gelu", "swish", "silu", "relu6")),
    ("MaxPooling2D", IMAGES, {}),
    ("MaxPooling2D", IMAGES, {"pool_size": 3, "strides": 2, "padding": "same"}),
    ("AveragePooling2D", IMAGES, {"pool_size": (2, 3)}),
    ("AveragePooling2D", IMAGES, {"pool_size": 3, "strides": 1, "padding": "same"}),
    ("GlobalAveragePooling2D", IMAGES, {}),
    ("GlobalMaxPooling2D", IMAGES, {"keepdims": True}),
    ("BatchNormalization", IMAGES, {}),
    ("BatchNormalization", VECTORS, {"scale": False, "epsilon": 0.1}),
    ("Dense", VECTORS, {"units": 3, "activation": "softmax"}),
    ("Dense", IMAGES, {"units": 3, "activation": "tanh"}),
    ("Flatten", IMAGES, {}),
    ("Reshape", IMAGES, {"target_shape": (4, -1, 6)}),
    ("ZeroPadding2D", IMAGES, {"padding": ((1, 2), (0, 3))}),
    ("Activation", VECTORS, {"activation": "sigmoid"}),
    ("Activation", VECTORS, {"activation": "leaky_relu"}),
    ("ReLU", IMAGES, {}),
    ("LeakyReLU", IMAGES, {}),
    ("Rescaling", IMAGES, {"scale": 0.5, "offset": -1}),
    ("UnitNormalization", IMAGES, {}),
    ("UnitNormalization", IMAGES, {"axis": (1, 2)}),
]


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(("kind", "shape", "options"), CASES)
def test_forward_and_backward(kind, shape, options, training):
    ours, theirs = getattr(sn.layers, kind)(**options), keras.Sequential([getattr(keras.layers, kind)(**options)])
    theirs.build(shape)
    x, dy = normal(*shape), normal(shape[0], *ours.connect(shape[1:]), seed=1)
    weights = [w + 0.1 * np.abs(normal(*w.shape, seed=2)) for w in theirs.get_weights()]
    ours.set_weights(weights)
    theirs.set_weights(weights)
    tensor = torch.tensor(x, requires_grad=True)
    y = theirs(tensor, training=training)
    gradients = torch.autograd.grad(y, [tensor, *(w.value for w in theirs.trainable_weights)], torch.tensor(dy))
    for actual, expected in zip(run_layer(ours, x, dy, training=training), [y, *gradients], strict=True):
        assert relative_error(actual, expected.detach().numpy()) < 1e-5


@pytest.mark.parametrize("fill_mode", ["reflect", "nearest", "constant"])
@pytest.mark.parametrize(
    ("kind", "factors"),
    [
        ("RandomRotation", [(0.1, 0.1)]),
        ("RandomTranslation", [(0.3, 0.3), (-0.9, -0.9)]),
        ("RandomZoom", [(0.7, 0.7)]),
        ("RandomZoom", [(-0.3, -0.3), (0.4, 0.4)]),
    ],
)
def test_a_range_of_one_value_distorts_as_in_keras(kind, factors, fill_mode):
    ours, theirs = (getattr(library.layers, kind)(*factors, fill_mode=fill_mode) for library in (sn, keras))
    x = normal(*IMAGES)
    np.testing.assert_allclose(run_layer(ours, x)[0], theirs(x, training=True).numpy(), atol=1e-4)
    assert getattr(sn.layers, kind)(*factors).fill_mode == getattr(keras.layers, kind)(*factors).fill_mode


def network(library):
    layers = library.layers
    return library.Sequential(
        [
            library.Input((11, 10, 2)),
            layers.Conv2D(6, 3, padding="same", activation="relu", kernel_regularizer=library.regularizers.L2(0.01)),
            layers.MaxPooling2D(),
            layers.Conv2D(8, 3, use_bias=False),
            layers.BatchNormalization(momentum=0.9),
            layers.LeakyReLU(0.1),
            layers.Flatten(),
            layers.Dense(16, activation="tanh"),
            layers.BatchNormalization(),
            layers.Dense(4, activation="softmax"),
        ]
    )


@pytest.mark.parametrize(
    ("optimizer", "options", "loss"),
    [
        ("Adam", {}, SPARSE),
        ("Adam", {"amsgrad": True, "beta_2": 0.5}, "smoothed"),
        ("AdamW", {"weight_decay": 0.5}, SPARSE),
        ("RMSprop", {}, "categorical_crossentropy"),
        ("RMSprop", {"momentum": 0.5}, "mse"),
        ("SGD", {}, "mse"),
        ("SGD", {"momentum": 0.9}, SPARSE),
        ("SGD", {"momentum": 0.9, "nesterov": True}, SPARSE),
    ],
)
def test_ten_steps_of_training(optimizer, options, loss):
    keras.utils.set_random_seed(0)
    ours, theirs = network(sn), network(keras)
    ours.set_weights(theirs.get_weights())
    x, labels = normal(14, 11, 10, 2), np.arange(14) % 4
    y = labels if loss == SPARSE else sn.utils.to_categorical(labels)
    traces = []
    for library, model in ((sn, ours), (keras, theirs)):
        chosen = library.losses.CategoricalCrossentropy(label_smoothing=0.1) if loss == "smoothed" else loss
        model.compile(optimizer=getattr(library.optimizers, optimizer)(**options), loss=chosen, metrics=["accuracy"])
        traces.append(model.fit(x, y, epochs=10, class_weight=None if loss == "mse" else {1: 2.0}, verbose=0).history)
    for name in ("loss", "accuracy"):
        np.testing.assert_allclose(traces[0][name], traces[1][name], rtol=2e-4)
    for actual, expected in zip(ours.get_weights(), theirs.get_weights(), strict=True):
        assert relative_error(actual, expected) < 2e-3
    np.testing.assert_allclose(ours.predict(x, verbose=0), theirs.predict(x, verbose=0), atol=1e-4)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("ReduceLROnPlateau", {"patience": 2, "cooldown": 3, "factor": 0.5, "min_delta": 0.05, "min_lr": 1e-3}),
        ("EarlyStopping", {"patience": 4, "min_delta": 0.05, "start_from_epoch": 2}),
    ],
)
def test_callbacks_act_in_the_same_epochs(kind, options):
    losses, histories = np.linspace(1, 0.6, 25) + 0.05 * normal(25), []
    for library in (sn, keras):

        class Scripted(library.callbacks.Callback):
            def on_epoch_end(self, epoch, logs):
                logs["val_loss"] = losses[epoch]

        model = library.Sequential([library.Input((1,)), library.layers.Dense(1)])
        model.compile(optimizer="sgd", loss="mse")
        callbacks = [Scripted(), getattr(library.callbacks, kind)(**options)]
        history = model.fit(normal(2, 1), normal(2, 1), epochs=25, callbacks=callbacks, verbose=0).history
        histories.append(history["val_loss"] + history.get("learning_rate", []))
    np.testing.assert_allclose(*histories, rtol=1e-6)
