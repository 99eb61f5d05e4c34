"""Layers made of layers, with a second path around them. Where paths fork, their gradients add."""

from collections.abc import Sequence
from typing import Any

from scratchnet.backend import Array, Shape, Step
from scratchnet.config import whole_number
from scratchnet.layers.activations import Identity
from scratchnet.layers.base import Cache, Grads, Layer
from scratchnet.layers.chain import Chain
from scratchnet.layers.dense import Dense
from scratchnet.layers.pooling import GlobalAveragePooling2D


class Residual(Layer):
    """y = body(x) + shortcut(x). Each is a layer or a list of them; without a shortcut, x itself is added."""

    def __init__(
        self, body: Layer | Sequence[Layer], shortcut: Layer | Sequence[Layer] | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.body, self.shortcut = (
            path if isinstance(path, Layer) else Chain(path) for path in (body, shortcut or Identity())
        )

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        shape, shortcut_shape = self.body.connect(input_shape), self.shortcut.connect(input_shape)
        if shape != shortcut_shape:
            raise ValueError(
                f"its body gives samples of shape {shape}, but its shortcut {shortcut_shape}. "
                'Use padding="same", or a shortcut such as Conv2D(filters, 1, strides).'
            )
        return shape

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        (y, of_body), (skipped, of_shortcut) = self.body.forward(x, step), self.shortcut.forward(x, step)
        return y + skipped, (of_body, of_shortcut)

    def backward(self, dy: Array, cache: Cache, step: Step) -> tuple[Array, Grads]:
        of_body, of_shortcut = cache
        return self.body.backpropagate(dy, of_body, step) + self.shortcut.backpropagate(dy, of_shortcut, step), {}


class SqueezeExcitation(Layer):
    """(H, W, C) -> the same, with each channel scaled by a gate from 0 to 1 that has seen the whole image.

    The gate is a small network on the channels' means, with C / `ratio` hidden units.
    """

    takes_images = True

    def __init__(self, ratio: int = 4, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.ratio = whole_number("ratio", ratio)

    def build(self, input_shape: Shape) -> None:
        channels = input_shape[-1]
        hidden = Dense(max(1, channels // self.ratio), "relu")
        self.gate = Chain([GlobalAveragePooling2D(), hidden, Dense(channels, "sigmoid")])
        self.gate.connect(input_shape)

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        gates, of_gate = self.gate.forward(x, step)  # (N, C)
        return step.multiply(x, gates), (x, gates, of_gate)

    def backward(self, dy: Array, cache: Cache, step: Step) -> tuple[Array, Grads]:
        """The product rule: x acts directly, and through the gates, each of which serves every pixel."""
        x, gates, of_gate = cache
        dgates = step.multiply(dy, x).sum(axis=(0, 1))
        dx = step.multiply(dy, gates)
        dx += self.gate.backpropagate(dgates, of_gate, step)
        return dx, {}
