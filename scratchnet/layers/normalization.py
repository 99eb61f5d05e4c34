"""Batch and layer normalization, and scaling samples to unit length."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from scratchnet import initializers, regularizers
from scratchnet.backend import Array, Shape, Step
from scratchnet.config import number
from scratchnet.initializers import Initializer
from scratchnet.layers.base import Cache, Grads, Layer
from scratchnet.regularizers import Regularizer


class BatchNormalization(Layer):
    """y = gamma · x_hat + beta for each channel, where x_hat = (x − mean) / sqrt(variance + epsilon).

    Training uses the mean and variance of the batch, over samples and pixels. Inference, and a layer that is
    not trainable, use their moving averages.
    """

    def __init__(
        self,
        axis: int = -1,
        momentum: float = 0.99,
        epsilon: float = 1e-3,
        center: bool = True,
        scale: bool = True,
        beta_initializer: str | Initializer = "zeros",
        gamma_initializer: str | Initializer = "ones",
        *,
        beta_regularizer: str | Regularizer | None = None,
        gamma_regularizer: str | Regularizer | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.axis, self.center, self.scale = axis, bool(center), bool(scale)
        self.momentum = number("momentum", momentum, below=1)
        self.epsilon = number("epsilon", epsilon)
        self.beta_initializer = initializers.get(beta_initializer)
        self.gamma_initializer = initializers.get(gamma_initializer)
        self.beta_regularizer = regularizers.get(beta_regularizer)
        self.gamma_regularizer = regularizers.get(gamma_regularizer)

    def build(self, input_shape: Shape) -> None:
        if self.axis not in (-1, len(input_shape)):
            raise ValueError(f"channels are always last, so axis must be -1; got {self.axis!r}.")
        shape = input_shape[-1:]
        self.gamma, self.beta = self.add_constant("gamma", 1), self.add_constant("beta", 0)
        if self.scale:
            self.gamma = self.add_weight("gamma", shape, self.gamma_initializer, self.gamma_regularizer)
        if self.center:
            self.beta = self.add_weight("beta", shape, self.beta_initializer, self.beta_regularizer)
        self.moving_mean = self.add_weight("moving_mean", shape, "zeros", trainable=False)
        self.moving_variance = self.add_weight("moving_variance", shape, "ones", trainable=False)
        self.batches_seen = self.add_weight("batches_seen", (1,), "zeros", trainable=False)
        self.own_weights["batches_seen"].in_keras = False

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        if step.training and self.trainable:
            mean = step.batch_mean(step.channel_sums(x), x)
            centred = x - mean  # first, as E[x²] − E[x]² would cancel badly
            variance = step.batch_mean(step.channel_sums(centred * centred), x)
            if step.values_per_channel(x) > 1:  # a single value says nothing about the variance
                step.updates.append(partial(self._track, mean, variance, step))
        else:
            centred, variance = x - self.moving_mean, self.moving_variance
        inverse_std = 1 / step.xp.sqrt(variance + self.epsilon)
        x_hat = centred * inverse_std
        return self.gamma * x_hat + self.beta, (x_hat, inverse_std)

    def backward(self, dy: Array, cache: Cache, step: Step) -> tuple[Array, Grads]:
        """Each x also moves the batch's mean and variance, which gives the second and third terms of

        dx = gamma / std · (dy − mean(dy) − x_hat · mean(dy · x_hat))
        """
        x_hat, inverse_std = cache
        dbeta, dgamma = step.channel_sums(dy), step.channel_sums(dy * x_hat)
        if step.training and self.trainable:
            mean_dy, mean_dy_x_hat = step.batch_mean(step.xp.stack([dbeta, dgamma]), dy)
            dy = dy - mean_dy - x_hat * mean_dy_x_hat
        return self.gamma * inverse_std * dy, {"gamma": dgamma, "beta": dbeta}

    def _track(self, mean: Array, variance: Array, step: Step) -> None:
        """The first batches are averaged plainly, so the arbitrary starting values leave no trace."""
        self.batches_seen += 1
        weight = step.xp.maximum(1 / self.batches_seen, 1 - self.momentum)
        self.moving_mean += weight * (mean - self.moving_mean)
        self.moving_variance += weight * (variance - self.moving_variance)

    def on_weights_set(self) -> None:
        """Statistics that were set are not arbitrary, so the plain averaging ends."""
        self.batches_seen.fill(math.ceil(1 / (1 - self.momentum)))


class LayerNormalization(Layer):
    """BatchNormalization's formula, with each sample's own mean and variance over `axis`. The batch is axis 0."""

    def __init__(
        self,
        axis: int | Sequence[int] = -1,
        epsilon: float = 1e-3,
        center: bool = True,
        scale: bool = True,
        beta_initializer: str | Initializer = "zeros",
        gamma_initializer: str | Initializer = "ones",
        beta_regularizer: str | Regularizer | None = None,
        gamma_regularizer: str | Regularizer | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.axis = tuple(axis) if isinstance(axis, Sequence) else (axis,)
        self.epsilon, self.center, self.scale = number("epsilon", epsilon), bool(center), bool(scale)
        self.beta_initializer, self.gamma_initializer = map(initializers.get, (beta_initializer, gamma_initializer))
        self.beta_regularizer, self.gamma_regularizer = map(regularizers.get, (beta_regularizer, gamma_regularizer))

    def build(self, input_shape: Shape) -> None:
        self.inside_axes, inside = _inside_axes(self.axis, input_shape), (*input_shape[:-1], 1, input_shape[-1])
        self.other_axes = tuple(axis for axis in range(len(inside)) if axis not in self.inside_axes)
        self.spread = tuple(1 if axis in self.other_axes else size for axis, size in enumerate(inside))
        shape = tuple(inside[axis] for axis in self.inside_axes)  # of a weight, which `spread` lays over x
        if self.scale:
            self.gamma = self.add_weight("gamma", shape, self.gamma_initializer, self.gamma_regularizer)
        if self.center:
            self.beta = self.add_weight("beta", shape, self.beta_initializer, self.beta_regularizer)

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        centred = x - self._mean(x)
        inverse_std = 1 / step.xp.sqrt(self._mean(centred * centred) + self.epsilon)
        x_hat = centred * inverse_std
        y = x_hat * self.gamma.reshape(self.spread) if self.scale else x_hat
        return y + self.beta.reshape(self.spread) if self.center else y, (x_hat, inverse_std)

    def backward(self, dy: Array, cache: Cache, step: Step) -> tuple[Array, Grads]:
        """As in BatchNormalization, but gamma varies along the axes of the means, so it goes inside them."""
        x_hat, inverse_std = cache
        dx_hat = dy * self.gamma.reshape(self.spread) if self.scale else dy
        dx = (dx_hat - self._mean(dx_hat) - x_hat * self._mean(dx_hat * x_hat)) * inverse_std
        terms = {"gamma": dy * x_hat, "beta": dy}
        return dx, {name: terms[name].sum(axis=self.other_axes) for name in self.own_weights}

    def _mean(self, x: Array) -> Array:
        return x.mean(axis=self.inside_axes, keepdims=True)


class UnitNormalization(Layer):
    """y = x / ‖x‖ over `axis`, counted with the batch as 0: (1, 2, 3) is the whole image. Zeros stay zeros."""

    def __init__(self, axis: int | Sequence[int] = -1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.axis = tuple(axis) if isinstance(axis, Sequence) else (axis,)

    def build(self, input_shape: Shape) -> None:
        self.inside_axes = _inside_axes(self.axis, input_shape)

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        length = step.xp.sqrt((x * x).sum(axis=self.inside_axes, keepdims=True))
        length = step.xp.maximum(length, 1e-12)
        y = x / length
        return y, (y, length)

    def backward(self, dy: Array, cache: Cache, step: Step) -> tuple[Array, Grads]:
        """Moving along y changes nothing, so that part of dy is removed."""
        y, length = cache
        return (dy - y * (dy * y).sum(axis=self.inside_axes, keepdims=True)) / length, {}


def _inside_axes(axes: Shape, input_shape: Shape) -> Shape:
    """With the batch second to last, every axis but the channels moves one to the left."""
    rank = len(input_shape) + 1
    if not axes or not all(0 < abs(axis) < rank for axis in axes):
        raise ValueError(f"axis must name axes of a sample, 1 to {rank - 1} or negative; got {axes}.")
    return tuple(sorted({axis % rank if axis % rank == rank - 1 else axis % rank - 1 for axis in axes}))
