"""The fully connected layer."""

from typing import Any

from scratchnet.backend import Array, Shape, Step
from scratchnet.config import whole_number
from scratchnet.layers.base import Cache, Grads, Layer
from scratchnet.layers.kernel_layer import KernelLayer


class Dense(KernelLayer):
    """y = activation(x W + b), along the last axis. The kernel W is (inputs, units)."""

    def __init__(self, units: int, activation: str | Layer | None = None, **kwargs: Any) -> None:
        super().__init__(activation=activation, **kwargs)
        self.units = whole_number("units", units)

    def build(self, input_shape: Shape) -> None:
        self.add_kernel_and_bias((input_shape[-1], self.units))

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        rows = x.reshape(-1, x.shape[-1])
        z = step.matmul(rows, self.kernel)  # (N, inputs) @ (inputs, units)
        y, activated = self.activate(z.reshape(*x.shape[:-1], self.units), step)
        return y, (rows, activated)

    def backward(self, dy: Array, cache: Cache, step: Step) -> tuple[Array, Grads]:
        """From z = x W: dW = xᵀ dz, which sums over the batch, and dx = dz Wᵀ."""
        rows, activated = cache
        dz, grads = self.activate_backward(dy, activated, step)
        dz = dz.reshape(-1, self.units)
        if self.learns(step):
            grads["kernel"] = step.matmul(rows.T, dz)
        if not step.needs_dx(self):
            return None, grads
        return step.matmul(dz, self.kernel.T).reshape(*dy.shape[:-1], -1), grads
