"""Keras on TensorFlow as a peer, with the same layers but no augmentation."""

import inspect
import os

import numpy as np
from engines import Engine, Turns, at_best_batch_size
from networks import Network

from scratchnet import layers

os.environ.update(KERAS_BACKEND="tensorflow", TF_CPP_MIN_LOG_LEVEL="3")
import keras

FUNCTION_NAMES = {layers.Identity: None, layers.ReLU: "relu", layers.Sigmoid: "sigmoid", layers.Softmax: "softmax"}
STEPS_PER_CALL = 8  # spares it most of its Python overhead


class Peer(Engine):
    callback = keras.callbacks.Callback

    def __init__(self, name: str, network: Network, x: np.ndarray, y: np.ndarray) -> None:
        super().__init__(name, network, x.astype(np.float32), y)
        images = keras.Input(x.shape[1:])
        self.model = keras.Model(images, _applied(network.model, images))
        assert self.model.count_params() == network.model.count_params()
        loss = "mse" if network.is_autoencoder else "sparse_categorical_crossentropy"
        self.model.compile("adam", loss, steps_per_execution=STEPS_PER_CALL)

    def inference(self, turns: Turns) -> None:
        at_best_batch_size(lambda size: self.model.predict(self.x, size, verbose=0), turns)


def _applied(layer: layers.Layer, x: keras.KerasTensor) -> keras.KerasTensor:
    if isinstance(layer, layers.Residual):
        return _applied(layer.body, x) + _applied(layer.shortcut, x)
    if isinstance(layer, layers.Graph):
        return layer.follow(x, _applied)
    return x if isinstance(layer, layers.RandomAffine) else _twin(layer)(x)


def _twin(layer: layers.Layer) -> keras.Layer:
    cls = getattr(keras.layers, type(layer).__name__)
    known = inspect.signature(cls).parameters
    config = {key: value for key, value in layer.get_config().items() if key in known and not key.endswith("izer")}
    if "activation" in config:
        config["activation"] = FUNCTION_NAMES[type(config["activation"])]
    return cls(**config)
