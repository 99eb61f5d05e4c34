"""The options that Dense and Conv2D share."""

from typing import Any

from scratchnet import initializers, regularizers
from scratchnet.backend import Shape
from scratchnet.initializers import Initializer
from scratchnet.layers.activations import Nonlinearity, activation_layer
from scratchnet.layers.base import Layer
from scratchnet.regularizers import Regularizer


class KernelLayer(Layer):
    """A layer with a kernel, a bias and an activation."""

    is_base = True

    def __init__(
        self,
        *,
        activation: Nonlinearity = None,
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

    def add_kernel_and_bias(self, shape: Shape, outputs: int | None = None) -> None:
        self.kernel = self.add_weight("kernel", shape, self.kernel_initializer, self.kernel_regularizer)
        self.add_bias(outputs or shape[-1])

    def add_bias(self, outputs: int) -> None:
        if self.use_bias:
            self.bias = self.add_weight("bias", (outputs,), self.bias_initializer, self.bias_regularizer)
        else:
            self.bias = self.add_constant("bias", 0)
