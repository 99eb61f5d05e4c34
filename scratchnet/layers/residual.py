"""A second path around some layers. Where paths fork, their gradients add."""

from collections.abc import Sequence
from typing import Any

from scratchnet.backend import Array, Shape, Step
from scratchnet.layers.activations import Identity
from scratchnet.layers.base import Cache, Grads, Layer
from scratchnet.layers.chain import Chain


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
