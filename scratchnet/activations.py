"""Activations as functions: to pass as `activation=`, or to call on an array or a symbolic tensor."""

from collections.abc import Callable
from typing import Any

import numpy as np

from scratchnet import layers
from scratchnet.backend import solo_step
from scratchnet.layers.activations import BY_NAME


def _function(name: str, with_options: Callable[..., layers.Layer] | None = None) -> Callable[..., Any]:
    def function(x: Any, **options: Any) -> Any:
        layer = (with_options if options and with_options else BY_NAME[name])(**options)
        if hasattr(x, "made_by"):  # a symbolic tensor
            return layer(x)
        x = np.asarray(x, None if getattr(x, "dtype", None) == np.float64 else np.float32)
        with np.errstate(over="ignore"):
            return layer.forward(x, solo_step(1, x.dtype))[0]

    function.__name__ = function.__qualname__ = name
    function.__doc__ = type(BY_NAME[name]()).__doc__
    return function


linear, sigmoid, tanh, softmax = map(_function, ("linear", "sigmoid", "tanh", "softmax"))
elu, gelu, silu, swish = map(_function, ("elu", "gelu", "silu", "swish"))
relu, relu6, leaky_relu = _function("relu"), _function("relu6"), _function("leaky_relu", layers.LeakyReLU)
