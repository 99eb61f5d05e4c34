"""Layers in a row."""

import copy

from scratchnet.backend import Array, Step
from scratchnet.layers.base import Cache, Grads
from scratchnet.layers.graph import Graph


class Chain(Graph):
    """The simplest graph: each layer's output is the next one's input."""


class InferenceMode(Chain):
    """What `layer(x, training=False)` puts into a model: no dropout and no batch statistics, but weights learn."""

    is_base = True

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        step = copy.copy(step)  # which still collects gradients in the same place
        step.training = False
        return super().forward(x, step)

    def backward(self, dy: Array, caches: Cache, step: Step) -> tuple[Array, Grads]:
        step = copy.copy(step)
        step.training = False
        return super().backward(dy, caches, step)
