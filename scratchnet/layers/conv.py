"""Two-dimensional convolution, as one matrix product.

im2col copies each window into a row, and the kernel becomes a column for each filter:

    image      2×2 patches     kernel     output
    1 2 3      1 2 4 5          a         1a + 2b + 4c + 5d
    4 5 6  ->  2 3 5 6    @     b    =    2a + 3b + 5c + 6d
    7 8 9      4 5 7 8          c         4a + 5b + 7c + 8d
               5 6 8 9          d         5a + 6b + 8c + 9d

That is a dense layer on the patches, and it has a dense layer's gradients.
"""

from typing import Any

from scratchnet.backend import Array, Shape, Step, Window
from scratchnet.config import one_of, pair, whole_number
from scratchnet.layers.base import Cache, Grads
from scratchnet.layers.kernel_layer import KernelLayer


def im2col(x: Array, window: Window, step: Step) -> Array:
    """(H, W, N, C) -> (OH·OW·N, KH·KW·C): a row for each position of the window on each image."""
    padded = step.xp.pad(x, window.border)
    patches = step.xp.stack([padded[tap] for tap in window.taps()], axis=3)  # (OH, OW, N, KH·KW, C)
    return patches.reshape(-1, window.tap_count * x.shape[-1])


def col2im(dpatches: Array, window: Window, step: Step) -> Array:
    """(OH, OW, N, KH·KW, C) -> (H, W, N, C). A pixel was copied into several patches, so their gradients add."""
    samples, _, channels = dpatches.shape[2:]
    dpadded = step.full((*window.padded, samples, channels), 0)
    for index, tap in enumerate(window.taps()):
        dpadded[tap] += dpatches[:, :, :, index]
    return dpadded[window.interior]


class Conv2D(KernelLayer):
    """Slides `filters` kernels over images: (H, W, C) -> (OH, OW, filters). The kernel is (KH, KW, C, filters).

    As in every framework this is a cross-correlation: the kernel is not flipped.
    """

    takes_images = True

    def __init__(
        self,
        filters: int,
        kernel_size: int | Shape,
        strides: int | Shape = 1,
        padding: str = "valid",
        *,
        dilation_rate: int | Shape = 1,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.filters = whole_number("filters", filters)
        self.kernel_size = pair("kernel_size", kernel_size)
        self.strides = pair("strides", strides)
        self.padding = one_of("padding", str(padding).lower(), ("valid", "same"))
        self.dilation_rate = pair("dilation_rate", dilation_rate)

    def build(self, input_shape: Shape) -> None:
        self.window = Window.over(input_shape, self.kernel_size, self.strides, self.padding, self.dilation_rate)
        self.add_kernel_and_bias((*self.kernel_size, input_shape[-1], self.filters))

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        z, patches = self.convolve(x, step)
        y, of_activation = self.activation.forward(z + self.bias, step)
        return y, (patches, of_activation)

    def backward(self, dy: Array, cache: Cache, step: Step) -> tuple[Array, Grads]:
        """One bias serves every sample and pixel of its filter, so its gradient sums over them."""
        patches, of_activation = cache
        dz = self.activation.backpropagate(dy, of_activation, step)
        dx, dkernel = self.convolve_backward(dz, patches, step)
        return dx, {"kernel": dkernel, "bias": step.channel_sums(dz)}

    def convolve(self, x: Array, step: Step) -> tuple[Array, Cache]:
        patches, filters = im2col(x, self.window, step), self.kernel.shape[-1]
        z = patches @ self.kernel.reshape(-1, filters)  # (OH·OW·N, KH·KW·C) @ (KH·KW·C, filters)
        return z.reshape(*self.window.out, -1, filters), patches

    def convolve_backward(self, dz: Array, patches: Cache, step: Step) -> tuple[Array, Array]:
        """From z = patches W: dW = patchesᵀ dz, and dpatches = dz Wᵀ."""
        dz_rows = dz.reshape(-1, dz.shape[-1])
        dkernel = patches.T @ dz_rows
        dpatches = dz_rows @ self.kernel.reshape(-1, dz.shape[-1]).T
        dx = col2im(dpatches.reshape(*dz.shape[:3], self.window.tap_count, -1), self.window, step)
        return dx, dkernel.reshape(self.kernel.shape)
