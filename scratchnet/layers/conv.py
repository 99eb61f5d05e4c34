"""Two-dimensional convolution."""

from typing import Any, NamedTuple

from scratchnet.backend import Array, Shape, Step, Window
from scratchnet.config import one_of, pair, whole_number
from scratchnet.layers.base import Cache, Grads
from scratchnet.layers.conv_cost import cheapest_transforms
from scratchnet.layers.kernel_layer import KernelLayer
from scratchnet.layers.transform_conv import TransformConv


class Im2colConv(NamedTuple):
    """Convolution as one matrix product. It handles every case.

    im2col copies each window into a row, and the kernel becomes a column for each filter:

        image      2×2 patches     kernel     output
        1 2 3      1 2 4 5          a         1a + 2b + 4c + 5d
        4 5 6  ->  2 3 5 6    @     b    =    2a + 3b + 5c + 6d
        7 8 9      4 5 7 8          c         4a + 5b + 7c + 8d
                   5 6 8 9          d         5a + 6b + 8c + 9d

    That is a dense layer on the patches, and it has a dense layer's gradients.
    """

    window: Window

    def forward(self, x: Array, kernel: Array, step: Step) -> tuple[Array, Cache]:
        filters = kernel.shape[-1]
        patches = step.im2col(x, self.window)  # (OH·OW·N, KH·KW·C)
        z = step.matmul(patches, kernel.reshape(-1, filters))
        return z.reshape(*self.window.out, -1, filters), patches

    def backward(
        self, dz: Array, kernel: Array, patches: Cache, step: Step, needs_dx: bool, needs_dkernel: bool
    ) -> tuple[Array, Array]:
        """Return dx and dkernel. A pixel lies in several patches, so col2im adds up its shares."""
        channels, filters = kernel.shape[2:]
        dz_rows = dz.reshape(-1, filters)  # (OH·OW·N, F)
        dkernel = step.matmul(patches.T, dz_rows).reshape(kernel.shape) if needs_dkernel else None
        if not needs_dx:
            return None, dkernel
        dpatches = step.matmul(dz_rows, kernel.reshape(-1, filters).T)  # (OH·OW·N, KH·KW·C)
        return step.col2im(dpatches.reshape(*dz.shape[:-1], -1, channels), self.window), dkernel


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
        algorithm = self.algorithm(self.window, x, step)
        z, convolved = algorithm.forward(x, self.kernel, step)
        y, activated = self.activate(z, step)
        return y, (algorithm, convolved, activated)

    def backward(self, dy: Array, cache: Cache, step: Step) -> tuple[Array, Grads]:
        algorithm, convolved, activated = cache
        dz, grads = self.activate_backward(dy, activated, step)
        dx, grads["kernel"] = algorithm.backward(
            dz, self.kernel, convolved, step, step.needs_dx(self), self.learns(step)
        )
        return dx, grads

    def algorithm(self, window: Window, x: Array, step: Step) -> Im2colConv | TransformConv:
        """Both give the same result; which is faster depends on the shapes. The estimate is for CPUs."""
        samples, channels = x.shape[2:]
        tilings = step.device.name == "cpu" and cheapest_transforms(window, samples, channels, self.filters)
        return TransformConv(window, *tilings) if tilings else Im2colConv(window)
