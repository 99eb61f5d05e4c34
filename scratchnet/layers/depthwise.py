"""Convolutions that filter each channel on its own, for a fraction of Conv2D's weights and work."""

from typing import Any

from scratchnet import initializers, regularizers
from scratchnet.backend import Array, Shape, Step, Window
from scratchnet.config import whole_number
from scratchnet.initializers import Initializer
from scratchnet.layers.base import Cache, Grads
from scratchnet.layers.conv import Conv2D
from scratchnet.regularizers import Regularizer


class DepthwiseConv2D(Conv2D):
    """Gives each channel M = `depth_multiplier` filters: (H, W, C) -> (OH, OW, C·M). The kernel is (KH, KW, C, M)."""

    def __init__(
        self,
        kernel_size: int | Shape,
        strides: int | Shape = 1,
        padding: str = "valid",
        depth_multiplier: int = 1,
        *,
        depthwise_initializer: str | Initializer = "glorot_uniform",
        depthwise_regularizer: str | Regularizer | None = None,
        **kwargs: Any,
    ) -> None:
        for name in kwargs.keys() & {"kernel_initializer", "kernel_regularizer"}:
            raise TypeError(f"{type(self).__name__} has no {name}. Write {name.replace('kernel', 'depthwise')}.")
        super().__init__(1, kernel_size, strides, padding, **kwargs)
        self.depth_multiplier = whole_number("depth_multiplier", depth_multiplier)
        self.depthwise_initializer = initializers.get(depthwise_initializer)
        self.depthwise_regularizer = regularizers.get(depthwise_regularizer)

    def build(self, input_shape: Shape) -> None:
        self.add_bias(self.add_depthwise_kernel("kernel", input_shape))

    def add_depthwise_kernel(self, name: str, input_shape: Shape) -> int:
        """Returns the number of channels that it makes."""
        self.window = Window.over(input_shape, self.kernel_size, self.strides, self.padding, self.dilation_rate)
        shape = (*self.kernel_size, input_shape[-1], self.depth_multiplier)
        self.add_weight(name, shape, self.depthwise_initializer, self.depthwise_regularizer)
        return input_shape[-1] * self.depth_multiplier

    def convolve(self, x: Array, step: Step) -> tuple[Array, Cache]:
        """z is a sum of shifted images, each scaled channel by channel."""
        padded = step.xp.pad(x, self.window.border)[..., None]  # (PH, PW, N, C, 1)
        gains = self.kernel.reshape(-1, *self.kernel.shape[2:])  # (KH·KW, C, M)
        z: Array = sum(padded[tap] * gain for tap, gain in zip(self.window.taps(), gains, strict=True))
        return z.reshape(*z.shape[:3], -1), padded

    def convolve_backward(self, dz: Array, padded: Cache, step: Step) -> tuple[Array, Array]:
        """Each term is a product, so each factor's gradient is dz times the other factor."""
        gains = self.kernel.reshape(-1, *self.kernel.shape[2:])
        dz, dpadded, dgains = dz.reshape(*dz.shape[:3], *gains.shape[1:]), step.full(padded.shape[:4], 0), []
        for tap, gain in zip(self.window.taps(), gains, strict=True):
            dpadded[tap] += (dz * gain).sum(axis=-1)
            dgains.append((dz * padded[tap]).sum(axis=(0, 1, 2)))
        return dpadded[self.window.interior], step.xp.stack(dgains).reshape(self.kernel.shape)

    def get_config(self) -> dict[str, Any]:
        of_conv2d = ("filters", "kernel_initializer", "kernel_regularizer")
        return {name: value for name, value in super().get_config().items() if name not in of_conv2d}


class SeparableConv2D(DepthwiseConv2D):
    """A depthwise convolution, and then a dense layer on each pixel, whose kernel is (1, 1, C·M, filters)."""

    def __init__(
        self,
        filters: int,
        kernel_size: int | Shape,
        strides: int | Shape = 1,
        padding: str = "valid",
        *,
        pointwise_initializer: str | Initializer = "glorot_uniform",
        pointwise_regularizer: str | Regularizer | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(kernel_size, strides, padding, **kwargs)
        self.filters = whole_number("filters", filters)
        self.pointwise_initializer = initializers.get(pointwise_initializer)
        self.pointwise_regularizer = regularizers.get(pointwise_regularizer)

    kernel = property(lambda self: self.depthwise_kernel)  # what `convolve` uses

    def build(self, input_shape: Shape) -> None:
        shape = (1, 1, self.add_depthwise_kernel("depthwise_kernel", input_shape), self.filters)
        self.pointwise_kernel = self.add_weight(
            "pointwise_kernel", shape, self.pointwise_initializer, self.pointwise_regularizer
        )
        self.add_bias(self.filters)

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        filtered, padded = self.convolve(x, step)
        y, of_activation = self.activation.forward(filtered @ self.pointwise_kernel[0, 0] + self.bias, step)
        return y, (padded, filtered, of_activation)

    def backward(self, dy: Array, cache: Cache, step: Step) -> tuple[Array, Grads]:
        padded, filtered, of_activation = cache
        dz = self.activation.backpropagate(dy, of_activation, step)
        dpointwise = (filtered.reshape(-1, filtered.shape[-1]).T @ dz.reshape(-1, self.filters))[None, None]
        dx, dkernel = self.convolve_backward(dz @ self.pointwise_kernel[0, 0].T, padded, step)
        return dx, {"depthwise_kernel": dkernel, "pointwise_kernel": dpointwise, "bias": step.channel_sums(dz)}

    def get_config(self) -> dict[str, Any]:
        return {"filters": self.filters, **super().get_config()}
