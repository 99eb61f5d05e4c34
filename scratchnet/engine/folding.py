"""In inference BatchNorm only scales and shifts each channel, which the convolution before it can do as well."""

import copy
import math
from typing import Any

from scratchnet.backend import Step
from scratchnet.layers import BatchNormalization, Conv2D, DepthwiseConv2D, Identity, SeparableConv2D

# The kernel that acts last, and how many of its last axes make up the output's channels
LAST_KERNELS = {Conv2D: ("kernel", 1), DepthwiseConv2D: ("kernel", 2), SeparableConv2D: ("pointwise_kernel", 1)}


def is_worth_folding(conv: Any, norm: Any, samples: int) -> bool:
    """Scaling the kernel must be less work than scaling the output."""
    if type(conv) not in LAST_KERNELS or type(norm) is not BatchNormalization or type(conv.activation) is not Identity:
        return False
    return 2 * getattr(conv, LAST_KERNELS[type(conv)][0]).size < samples * math.prod(conv.output_shape)


def folded(conv: Any, norm: Any, step: Step) -> Conv2D:
    """A copy of `conv` that does the work of both. `norm` itself gives the line's value at the bias, and its slope."""
    name, axes = LAST_KERNELS[type(conv)]
    kernel, conv = getattr(conv, name), copy.copy(conv)
    ones = step.full((1, math.prod(kernel.shape[-axes:])), 1)
    shift, cache = norm.forward(ones * conv.bias, step)
    slope, _ = norm.backward(ones, cache, step)
    vars(conv).update({name: kernel * slope.reshape(kernel.shape[-axes:]), "bias": shift[0]})
    return conv
