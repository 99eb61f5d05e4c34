"""A Conv2D and the MaxPooling2D after it, as one layer. Models are planned into it; nobody needs to write it."""

from scratchnet.backend import Array, Step, Window
from scratchnet.layers.base import Cache, Grads, Layer
from scratchnet.layers.conv import Conv2D
from scratchnet.layers.pooling import MaxPooling2D


class PooledConv(Layer):
    """Pools first, so that the bias and the activation meet a quarter of the values.

    Neither changes which value in a window is largest. Outputs that the pooling would drop are never computed.
    """

    def __init__(self, conv: Conv2D, pool: MaxPooling2D) -> None:
        super().__init__()
        self.conv, self.pool = conv, pool
        self.window = conv.window
        if pool.padding == "valid":
            pooled = pool.window(conv.window.out)
            self.window = Window(
                *(slide._replace(out=used.reach) for slide, used in zip(conv.window, pooled, strict=True))
            )

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        algorithm = self.conv.algorithm(self.window, x, step)
        z, convolved = algorithm.forward(x, self.conv.kernel, step)
        z, pooled = self.pool.forward(z, step)
        y, activated = self.conv.activate(z, step)
        return y, (algorithm, convolved, pooled, activated)

    def backward(self, dy: Array, cache: Cache, step: Step) -> tuple[Array, Grads]:
        algorithm, convolved, pooled, activated = cache
        dz, grads = self.conv.activate_backward(dy, activated, step)
        dz, _ = self.pool.backward(dz, pooled, step)
        dx, grads["kernel"] = algorithm.backward(
            dz, self.conv.kernel, convolved, step, step.needs_dx(self), self.conv.learns(step)
        )
        self.conv.record(grads, step)
        return dx, {}
