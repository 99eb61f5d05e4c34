"""Transposed convolution: a convolution's two passes, with their roles exchanged."""

from scratchnet.backend import Array, Shape, Step, Window
from scratchnet.layers.base import Cache, Grads
from scratchnet.layers.conv import Conv2D


class Conv2DTranspose(Conv2D):
    """Each input pixel stamps the kernel onto the output, `strides` apart. The kernel is (KH, KW, filters, C).

    A convolution from the output's shape to the input's is a matrix M, and its backward pass multiplies by Mᵀ.
    This layer is z = Mᵀ x. With "same" padding the output is `strides` times as large as the input.
    """

    def build(self, input_shape: Shape) -> None:
        spans = [(taps - 1) * gap + 1 for taps, gap in zip(self.kernel_size, self.dilation_rate, strict=True)]
        overhang = [max(spans[i] - self.strides[i], 0) if self.padding == "valid" else 0 for i in (0, 1)]
        image = tuple(input_shape[i] * self.strides[i] + overhang[i] for i in (0, 1))
        self.window = Window.over(image, self.kernel_size, self.strides, self.padding, self.dilation_rate)
        self.add_kernel_and_bias((*self.kernel_size, self.filters, input_shape[-1]), outputs=self.filters)

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        blank = step.full((*self.window.size, x.shape[2], self.filters), 0)  # Mᵀ is the same for any image
        z, _ = self.convolve_backward(x, self.convolve(blank, step)[1], step)
        y, of_activation = self.activation.forward(z + self.bias, step)
        return y, (x, of_activation)

    def backward(self, dy: Array, cache: Cache, step: Step) -> tuple[Array, Grads]:
        """dx = M dz. And dz · Mᵀ x = x · M dz, so the kernel's gradient is the convolution's, with x upstream."""
        x, of_activation = cache
        dz = self.activation.backpropagate(dy, of_activation, step)
        dx, patches = self.convolve(dz, step)
        _, dkernel = self.convolve_backward(x, patches, step)
        return dx, {"kernel": dkernel, "bias": step.channel_sums(dz)}
