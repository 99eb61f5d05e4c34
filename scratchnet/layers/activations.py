"""Elementwise nonlinearities, and softmax."""

from collections.abc import Callable
from typing import Any

from scratchnet.backend import Array, Step
from scratchnet.config import number, resolve
from scratchnet.layers.base import Cache, Grads, Layer


class Identity(Layer):
    """y = x."""

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        return x, None

    def backward(self, dy: Array, cache: Cache, step: Step) -> tuple[Array, Grads]:
        return dy, {}


class LeakyReLU(Layer):
    """y = x where x is positive, and negative_slope · x elsewhere. `alpha` is Keras 2's name for the slope."""

    def __init__(self, negative_slope: float = 0.3, **kwargs: Any) -> None:
        self.negative_slope = number("negative_slope", kwargs.pop("alpha", negative_slope))
        super().__init__(**kwargs)

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        positive = x > 0
        return step.xp.where(positive, x, self.negative_slope * x), positive

    def backward(self, dy: Array, positive: Cache, step: Step) -> tuple[Array, Grads]:
        return step.xp.where(positive, dy, self.negative_slope * dy), {}


class ReLU(LeakyReLU):
    """y = max(x, 0), and dy/dx is 1 where x is positive and 0 elsewhere. With a slope it is a LeakyReLU."""

    def __init__(self, *, negative_slope: float = 0.0, **kwargs: Any) -> None:
        super().__init__(negative_slope, **kwargs)

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        if self.negative_slope:
            return super().forward(x, step)
        positive = x > 0
        return step.xp.maximum(x, 0), positive

    def backward(self, dy: Array, positive: Cache, step: Step) -> tuple[Array, Grads]:
        if self.negative_slope:
            return super().backward(dy, positive, step)
        return dy * positive, {}


class Sigmoid(Layer):
    """y = 1 / (1 + exp(−x)), and dy/dx = y (1 − y)."""

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        y = 1 / (1 + step.xp.exp(-x))
        return y, y

    def backward(self, dy: Array, y: Cache, step: Step) -> tuple[Array, Grads]:
        return dy * y * (1 - y), {}


class Tanh(Layer):
    """y = tanh x, and dy/dx = 1 − y²."""

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        y = step.xp.tanh(x)
        return y, y

    def backward(self, dy: Array, y: Cache, step: Step) -> tuple[Array, Grads]:
        return dy * (1 - y * y), {}


class Softmax(Layer):
    """y_i = exp(x_i) / Σ exp(x_j) over the last axis, and dy_i/dx_j = y_i (δ_ij − y_j)."""

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        y = step.xp.exp(log_softmax(x, step))
        return y, y

    def backward(self, dy: Array, y: Cache, step: Step) -> tuple[Array, Grads]:
        return y * (dy - (dy * y).sum(axis=-1, keepdims=True)), {}


def log_softmax(x: Array, step: Step) -> Array:
    shifted = x - x.max(axis=-1, keepdims=True)  # the same result, and exp cannot overflow
    return shifted - step.xp.log(step.xp.exp(shifted).sum(axis=-1, keepdims=True))


BY_NAME: dict[str, Callable[[], Layer]] = {
    "linear": Identity,
    "relu": ReLU,
    "leaky_relu": lambda: LeakyReLU(0.2),  # Keras's function and layer have different defaults
    "sigmoid": Sigmoid,
    "tanh": Tanh,
    "softmax": Softmax,
}


def activation_layer(activation: str | Layer | None) -> Layer:
    return resolve("activation", activation or "linear", Layer, BY_NAME)


class Activation(Layer):
    """An activation chosen by name: "relu", "leaky_relu", "sigmoid", "tanh", "softmax" or "linear"."""

    def __init__(self, activation: str | Layer | None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.activation = activation_layer(activation)

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        return self.activation.forward(x, step)

    def backward(self, dy: Array, cache: Cache, step: Step) -> tuple[Array, Grads]:
        return self.activation.backpropagate(dy, cache, step), {}
