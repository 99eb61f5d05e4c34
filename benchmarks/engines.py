"""What is timed. An engine's task makes one pass over its images each time that it is given a turn."""

import importlib
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from networks import Network

import scratchnet as sn

OURS = "scratchnet"
SINGLE_IMAGES = 100  # in one pass of `one_image`
INFERENCE_BATCH_SIZES = (32, 128, 512)

Turns = Iterator[None]


class Engine:
    """scratchnet through `fit` and `predict`, which both wait for a GPU. A peer overrides what it does differently."""

    callback: type = sn.callbacks.Callback

    def __init__(self, name: str, network: Network, x: np.ndarray, y: np.ndarray) -> None:
        self.name, self.x, self.y = name, x, y
        self.model: Any = network.model
        self.batch_size, self.inference_batch_size = network.batch_size, network.inference_batch_size

    def training(self, turns: Turns) -> None:
        """One `fit`, in which each epoch is a pass."""

        def on_epoch_end(callback: Any, *_: object) -> None:
            callback.model.stop_training = next(turns, "over") == "over"

        next(turns)
        take_turns = type("TakeTurns", (self.callback,), {"on_epoch_end": on_epoch_end})()
        self.model.fit(self.x, self.y, self.batch_size, epochs=10**6, verbose=0, callbacks=[take_turns])

    def inference(self, turns: Turns) -> None:
        for _ in turns:
            self.model.predict(self.x, self.inference_batch_size, verbose=0)

    def one_image(self, turns: Turns) -> None:
        for _ in turns:
            for _ in range(SINGLE_IMAGES):
                self.model.predict_on_batch(self.x[:1])


def at_best_batch_size(infer: Callable[[int], object], turns: Turns) -> None:
    """A peer tries each size during its warm-up turn."""

    def seconds(size: int) -> float:
        start = time.perf_counter()
        infer(size)
        return time.perf_counter() - start

    next(turns)
    best = partial(infer, min(INFERENCE_BATCH_SIZES * 2, key=seconds))
    for _ in turns:
        best()


def engine_class(name: str) -> type[Engine]:
    """Each process imports only its own framework."""
    if name.startswith(OURS):
        return Engine
    module = {"PyTorch": "torch_engine", "Keras": "keras_engine", "ONNX": "onnx_engine"}[name.split()[0]]
    return importlib.import_module(module).Peer
