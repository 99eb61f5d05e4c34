"""What Dense and Conv2D share: y = activation(z + bias), where z is linear in the input and in a kernel."""

from typing import Any

from scratchnet import initializers, regularizers
from scratchnet.backend import Array, Shape, Step
from scratchnet.initializers import Initializer
from scratchnet.layers.activations import activation_layer, affine_then
from scratchnet.layers.base import Cache, Grads, Layer
from scratchnet.regularizers import Regularizer


class KernelLayer(Layer):
    def __init__(
        self,
        *,
        activation: str | Layer | None = None,
        use_bias: bool = True,
        kernel_initializer: str | Initializer = "glorot_uniform",
        bias_initializer: str | Initializer = "zeros",
        kernel_regularizer: str | Regularizer | None = None,
        bias_regularizer: str | Regularizer | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.activation = activation_layer(activation)
        self.use_bias = bool(use_bias)
        self.kernel_initializer = initializers.get(kernel_initializer)
        self.bias_initializer = initializers.get(bias_initializer)
        self.kernel_regularizer = regularizers.get(kernel_regularizer)
        self.bias_regularizer = regularizers.get(bias_regularizer)

    def add_kernel_and_bias(self, shape: Shape) -> None:
        self.kernel = self.add_weight("kernel", shape, self.kernel_initializer, self.kernel_regularizer)
        if self.use_bias:
            self.bias = self.add_weight("bias", shape[-1:], self.bias_initializer, self.bias_regularizer)

    def activate(self, z: Array, step: Step) -> tuple[Array, Cache]:
        if self.use_bias:
            return affine_then(self.activation, z, None, self.bias, step)
        return self.activation.forward(z, step)

    def activate_backward(self, dy: Array, cache: Cache, step: Step) -> tuple[Array, Grads]:
        """One bias serves every sample and pixel of its channel, so its gradient sums over them."""
        dz = self.activation.backpropagate(dy, cache, step)
        return dz, {"bias": step.channel_sums(dz)} if self.use_bias else {}
