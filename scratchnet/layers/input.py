"""The declaration of a model's input."""

from typing import Any

from scratchnet.backend import Shape
from scratchnet.layers.activations import Identity
from scratchnet.layers.tensors import Tensor
from scratchnet.layers.weights import checked_shape


class InputLayer(Identity):
    """What an `Input` comes from. A Sequential takes it in place of one, and a Model lists it as its first layer."""

    is_base = True  # it never runs

    def __init__(self, shape: Shape | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        given: Any = self.input_shape if shape is None else shape
        self.shape = self.input_shape = self.output_shape = checked_shape(given)

    @property
    def output(self) -> Tensor:
        return Tensor(self, ())

    input = output


class Input(Tensor):
    """A tensor of samples of this shape, such as (28, 28, 1). It goes first in a Sequential, or into a layer's call."""

    def __init__(self, shape: Shape, **kwargs: Any) -> None:
        super().__init__(InputLayer(shape, **kwargs), ())
