"""Neighbouring layers run as one, to move less memory. Models are planned into these; nobody needs to write them."""

import math
from collections.abc import Sequence

from scratchnet.backend import Array, Step, Window
from scratchnet.layers.activations import affine_then
from scratchnet.layers.base import Cache, Grads, Layer
from scratchnet.layers.conv import Conv2D, Im2colConv
from scratchnet.layers.kernel_layer import KernelLayer
from scratchnet.layers.normalization import BatchNormalization
from scratchnet.layers.pooling import MaxPooling2D
from scratchnet.layers.transform_conv import TransformConv


class PooledConv(Layer):
    """Conv2D and MaxPooling2D. It pools first, so that the bias and the activation meet a quarter of the values.

    Neither changes which value in a window is largest. Outputs that the pooling would drop are never computed.
    """

    def __init__(self, conv: Conv2D, pool: MaxPooling2D) -> None:
        super().__init__()
        self.conv, self.pool = conv, pool
        self.window, self.pooling = conv.window, pool.window(conv.window.out)
        if pool.padding == "valid":
            slides = zip(conv.window, self.pooling, strict=True)
            self.window = Window(*(slide._replace(out=pooled.reach) for slide, pooled in slides))

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        parts, caches = [], []
        for inputs, outputs, algorithm in self._bands(x, step):
            z, convolved = algorithm.forward(x[inputs], self.conv.kernel, step)
            z, pooled = self.pool.forward(z, step)
            y, activated = self.conv.activate(z, step)
            parts.append(y)
            caches.append((inputs, outputs, algorithm, convolved, pooled, activated) if step.with_backward else None)
        if len(parts) > 1:
            y = step.xp.concatenate(parts, out=step.empty((*self.pooling.out, *y.shape[2:])))
        return y, caches

    def backward(self, dy: Array, caches: Cache, step: Step) -> tuple[Array, Grads]:
        needs_dx, parts = step.needs_dx(self), []
        for inputs, outputs, algorithm, convolved, pooled, activated in caches:
            dz, grads = self.conv.activate_backward(dy[outputs], activated, step)
            dz, _ = self.pool.backward(dz, pooled, step)
            dx, grads["kernel"] = algorithm.backward(
                dz, self.conv.kernel, convolved, step, needs_dx, self.conv.learns(step)
            )
            self.conv.record(grads, step)
            parts.append(((inputs, slice(None)), dx))
        return step.assemble(parts, self.window.size) if needs_dx else None, {}

    def _bands(self, x: Array, step: Step) -> Sequence[tuple[slice, slice, Im2colConv | TransformConv]]:
        """(input rows, pooled rows, algorithm). im2col goes in bands, so that its output is pooled in the cache."""
        algorithm, (down, across) = self.conv.algorithm(self.window, x, step), self.window
        if isinstance(algorithm, TransformConv) or not self.pooling.down.is_separable:
            return [(slice(None), slice(None), algorithm)]
        row_bytes = math.prod((self.pooling.down.stride, across.out, x.shape[2], self.conv.filters, x.itemsize))
        bands = []
        for outputs in step.device.blocks(self.pooling.down.out, row_bytes):
            inputs, slide = down.part(self.pooling.down.part(outputs)[0])
            bands.append((inputs, outputs, Im2colConv(Window(slide, across))))
        return bands


class FusedNorm(Layer):
    """BatchNormalization with the activation after it, and with the bias of the layer before it if one is given.

    Adding that bias only moves the mean, so it is added to the mean and not to every value.
    """

    def __init__(self, norm: BatchNormalization, activation: Layer, biased: KernelLayer | None) -> None:
        super().__init__()
        self.norm, self.activation, self.biased = norm, activation, biased

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        norm, bias = self.norm, self.biased.bias if self.biased else 0
        if not (step.training or step.with_backward):
            gain = norm.gamma / step.xp.sqrt(norm.moving_variance + norm.epsilon)
            return affine_then(self.activation, x, gain, norm.beta + gain * (bias - norm.moving_mean), step)
        centred, inverse_std = normalized = norm.centre(x, step, bias)
        y, activated = affine_then(self.activation, centred, norm.gamma * inverse_std, norm.beta, step)
        return y, (normalized, activated)

    def backward(self, dy: Array, cache: Cache, step: Step) -> tuple[Array, Grads]:
        normalized, activated = cache
        dx = self.norm.backpropagate(self.activation.backpropagate(dy, activated, step), normalized, step)
        if self.biased and self.biased.learns(step):
            cancelled = step.training and self.norm.trainable  # by the batch's own mean
            gradient = step.full(dx.shape[-1:], 0) if cancelled else step.channel_sums(dx)
            step.gradients[self.biased.own_weights["bias"]] = gradient
        return dx, {}
