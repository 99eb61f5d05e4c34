"""Elementwise nonlinearities, and softmax."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from scratchnet.backend import Array, Step
from scratchnet.config import number, one_of, resolve
from scratchnet.layers.base import Cache, Grads, Layer

Nonlinearity: TypeAlias = str | Layer | Callable[..., Any] | None  # the function is one of scratchnet.activations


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
    """y = max(x, 0), and dy/dx is 1 where x is positive and 0 elsewhere.

    With a slope it is a LeakyReLU. With a `max_value` it is flat again from there on.
    """

    def __init__(self, max_value: float | None = None, negative_slope: float = 0.0, **kwargs: Any) -> None:
        super().__init__(negative_slope, **kwargs)
        self.max_value = None if max_value is None else number("max_value", max_value)
        if self.max_value is not None and self.negative_slope:
            raise ValueError("ReLU takes a max_value or a negative_slope, but not both.")

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        if self.negative_slope:
            return super().forward(x, step)
        positive = x > 0
        if self.max_value is not None:
            return step.xp.clip(x, 0, self.max_value), positive & (x < self.max_value)
        return step.xp.maximum(x, 0), positive

    def backward(self, dy: Array, positive: Cache, step: Step) -> tuple[Array, Grads]:
        if self.negative_slope:
            return super().backward(dy, positive, step)
        return dy * positive, {}

    def get_config(self) -> dict[str, Any]:
        """Without a cap it is described as in earlier versions, so that their checkpoints match."""
        return {key: value for key, value in super().get_config().items() if (key, value) != ("max_value", None)}


class ELU(Layer):
    """y = x where x is positive, and alpha · (exp(x) − 1) elsewhere."""

    def __init__(self, alpha: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.alpha = number("alpha", alpha)

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        curve = self.alpha * step.xp.exp(step.xp.minimum(x, 0))  # alpha where x is positive
        return step.xp.maximum(x, 0) + (curve - self.alpha), step.xp.where(x > 0, 1, curve)

    def backward(self, dy: Array, slope: Cache, step: Step) -> tuple[Array, Grads]:
        return dy * slope, {}


class Swish(Layer):
    """y = x s, where s = sigmoid(x). So dy/dx = s + x s (1 − s). It is also called SiLU."""

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        s = 0.5 + 0.5 * step.xp.tanh(0.5 * x)  # the sigmoid, in a form that cannot overflow
        y = x * s
        return y, s + y * (1 - s)

    def backward(self, dy: Array, slope: Cache, step: Step) -> tuple[Array, Grads]:
        return dy * slope, {}


class GELU(Layer):
    """y = x Φ(x), where Φ is the normal distribution function. So dy/dx = Φ + x Φ'.

    NumPy has no erf, so Φ = (1 + tanh u) / 2, with u = c₀x + c₁x³ + c₂x⁵ + …. Seven fitted terms give Φ to
    float32's rounding. With `approximate`, there are the usual two.
    """

    EXACT = (0.797884493, 0.0363339113, -3.29547246e-5, -5.5277953e-5, 3.9731148e-6, -1.3364697e-7, 1.8093656e-9)
    APPROXIMATE = (math.sqrt(2 / math.pi), 0.044715 * math.sqrt(2 / math.pi))

    def __init__(self, approximate: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.approximate = bool(approximate)

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        terms = self.APPROXIMATE if self.approximate else self.EXACT
        square = step.xp.minimum(x * x, 64)  # further out Φ is 0 or 1, and high powers would overflow
        phi = 0.5 + 0.5 * step.xp.tanh(x * _polynomial(terms, square))
        y = x * phi
        du = _polynomial([(2 * power + 1) * term for power, term in enumerate(terms)], square)
        return y, phi + 2 * y * (1 - phi) * du  # Φ' = 2 Φ (1 − Φ) u'

    def backward(self, dy: Array, slope: Cache, step: Step) -> tuple[Array, Grads]:
        return dy * slope, {}


def _polynomial(terms: Sequence[float], x: Array) -> Array:
    """terms[0] + terms[1] x + terms[2] x² + …, by Horner's rule."""
    return terms[0] + x * _polynomial(terms[1:], x) if terms[1:] else terms[0]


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

    def __init__(self, **kwargs: Any) -> None:
        one_of("axis", kwargs.pop("axis", -1), (-1,))
        super().__init__(**kwargs)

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
    "relu6": lambda: ReLU(6),
    "elu": ELU,
    "gelu": GELU,
    "swish": Swish,
    "silu": Swish,
    "sigmoid": Sigmoid,
    "tanh": Tanh,
    "softmax": Softmax,
}


def activation_layer(activation: Nonlinearity) -> Layer:
    if getattr(activation, "__module__", None) == "scratchnet.activations":
        activation = activation.__name__  # type: ignore[union-attr]
    return resolve("activation", activation or "linear", Layer, BY_NAME)


class Activation(Layer):
    """An activation chosen by name, such as "relu", or given as a function of `scratchnet.activations`."""

    def __init__(self, activation: Nonlinearity, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.activation = activation_layer(activation)

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        return self.activation.forward(x, step)

    def backward(self, dy: Array, cache: Cache, step: Step) -> tuple[Array, Grads]:
        return self.activation.backpropagate(dy, cache, step), {}
