"""The fully connected layer."""

from typing import Any

from scratchnet.backend import Array, Shape, Step
from scratchnet.config import whole_number
from scratchnet.layers.activations import Nonlinearity
from scratchnet.layers.base import Cache, Grads
from scratchnet.layers.kernel_layer import KernelLayer


class Dense(KernelLayer):
    """y = activation(x W + b), along the last axis. The kernel W is (inputs, units)."""

    def __init__(self, units: int, activation: Nonlinearity = None, use_bias: bool = True, **kwargs: Any) -> None:
        super().__init__(activation=activation, use_bias=use_bias, **kwargs)
        self.units = whole_number("units", units)

    def build(self, input_shape: Shape) -> None:
        self.add_kernel_and_bias((input_shape[-1], self.units))

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        z = x @ self.kernel + self.bias  # (N, inputs) @ (inputs, units)
        y, of_activation = self.activation.forward(z, step)
        return y, (x, of_activation)

    def backward(self, dy: Array, cache: Cache, step: Step) -> tuple[Array, Grads]:
        """Every sample shares W and b, so their gradients sum over the batch."""
        x, of_activation = cache
        dz = self.activation.backpropagate(dy, of_activation, step)
        x_rows, dz_rows = x.reshape(-1, x.shape[-1]), dz.reshape(-1, self.units)  # of an image, a row for each pixel
        return dz @ self.kernel.T, {"kernel": x_rows.T @ dz_rows, "bias": step.channel_sums(dz)}
