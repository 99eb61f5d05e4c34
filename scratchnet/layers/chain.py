"""Layers in a row: backpropagation itself."""

from collections.abc import Iterable
from typing import Any

from scratchnet.backend import Array, Shape, Step
from scratchnet.layers.base import Cache, Grads, Layer


class Chain(Layer):
    """Each layer's output is the next one's input, so gradients flow through them in reverse: the chain rule."""

    def __init__(self, layers: Iterable[Layer] = (), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.layers = list(layers)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        for layer in self.layers:
            input_shape = layer.connect(input_shape)
        return input_shape

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        caches = []
        for layer in self.layers:
            x, cache = layer.forward(x, step)
            caches.append(cache if step.with_backward else None)
        return x, caches

    def backward(self, dy: Array, caches: Cache, step: Step) -> tuple[Array, Grads]:
        for layer, cache in zip(reversed(self.layers), reversed(caches), strict=True):
            dy = layer.backpropagate(dy, cache, step)
        return dy, {}
