"""The declaration of a model's input."""

from scratchnet.backend import Shape
from scratchnet.layers.weights import checked_shape


class Input:
    """The shape of one sample, such as (28, 28, 1). It goes first in a Sequential."""

    def __init__(self, shape: Shape) -> None:
        self.shape = checked_shape(shape)
