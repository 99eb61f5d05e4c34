"""Symbolic tensors, which hold no values. Each knows only the layer that makes it, and from which other tensors."""

import copy
from collections.abc import Sequence
from typing import Any

from scratchnet.layers.base import Layer
from scratchnet.layers.chain import InferenceMode
from scratchnet.layers.graph import Graph, Node
from scratchnet.layers.merging import add, multiply
from scratchnet.layers.rescaling import Rescaling
from scratchnet.utils import seed_or_next


class Tensor:
    """What `layer(x)` gives for an `Input` or another tensor. `+` and `*` take tensors and numbers."""

    __array_ufunc__ = None  # so that a NumPy number leaves the arithmetic to this class

    def __init__(self, layer: Layer, sources: tuple["Tensor", ...]) -> None:
        self.layer, self.sources, self.name = layer, sources, layer.name
        self.origin: Layer = sources[0].origin if sources else layer
        self.shape: tuple[Any, ...] = (None, *(layer.output_shape or ()))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tensor) and self.layer is other.layer and self.sources is other.sources

    def __hash__(self) -> int:
        return hash((id(self.layer), id(self.sources)))

    def __repr__(self) -> str:
        return f"<tensor of shape {self.shape} from {self.layer.name}>"

    def __add__(self, other: "Tensor | float") -> "Tensor":
        return add([self, other]) if isinstance(other, Tensor) else Rescaling(1, other)(self)

    def __mul__(self, other: "Tensor | float") -> "Tensor":
        return multiply([self, other]) if isinstance(other, Tensor) else Rescaling(other)(self)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: "Tensor | float") -> "Tensor":
        return self + -1 * other

    def __rsub__(self, number: float) -> "Tensor":
        return Rescaling(-1, number)(self)

    def __truediv__(self, number: float) -> "Tensor":
        return self * (1 / number)

    @staticmethod
    def made_by(layer: Layer, sources: tuple["Tensor", ...]) -> "Tensor":
        """The layer is built, and remembers its first sources for its `input` and `output`."""
        layer.connect(_shapes(layer, sources))
        layer._sources = layer._sources or sources
        return Tensor(layer, layer._sources if layer._sources == sources else sources)

    @staticmethod
    def call(layer: Layer, sources: tuple["Tensor", ...], training: bool | None) -> "Tensor":
        """A layer without weights is copied if another place needs other shapes, or its own random numbers."""
        if not all(isinstance(each, Tensor) for each in sources):
            raise TypeError(f"{layer.name} takes tensors or arrays, not a mixture. For a number, write x + 1 or x * 2.")
        if training:
            raise ValueError("training=True cannot be built into a model. Leave it out: model(images, training=True).")
        if layer.output_shape is None:
            layer.input_shape = None  # Keras ignores the argument here
        elif layer._sources and not layer.all_weights and not isinstance(layer, Graph):
            repeats_draws = hasattr(layer, "seed") and layer._sources[0].origin is sources[0].origin
            if repeats_draws or layer.input_shape != _shapes(layer, sources):
                layer = copy.deepcopy(layer)
                for each in layer.walk():
                    vars(each).update(input_shape=None, output_shape=None, has_default_name=True)
                    vars(each).update({"seed": seed_or_next(None)} if hasattr(each, "seed") else {})
        if training is None or layer.takes_list:
            return Tensor.made_by(layer, sources)
        output = Tensor.made_by(InferenceMode([layer]), sources)
        layer._sources = layer._sources or sources
        return output


def _shapes(layer: Layer, sources: Sequence[Tensor]) -> Any:
    return tuple(each.shape[1:] for each in sources) if layer.takes_list else sources[0].shape[1:]


def nodes_between(start: Tensor, outputs: Sequence[Tensor]) -> tuple[list[Node], list[int], list[Layer]]:
    """The nodes in an order in which they can run, the outputs' numbers, and the layers in Keras's order.

    That is farthest from the outputs first, and at equal distances as a search back from the outputs meets them.
    """
    numbers, met, waiting = {start: 0}, {}, list(reversed(outputs))
    while waiting:
        if (tensor := waiting.pop()) in numbers:
            continue
        if not tensor.sources:
            raise ValueError(f"The outputs depend on {tensor}, which is not the model's input, {start}.")
        met[tensor.layer] = 0
        if missing := [source for source in tensor.sources if source not in numbers]:
            waiting += [tensor, missing[0]]
        else:
            numbers[tensor] = len(numbers)
    tensors, distances = list(numbers)[1:], dict.fromkeys(numbers, 0)
    for tensor in reversed(tensors):
        distance = met[tensor.layer] = max(distances[tensor], met[tensor.layer])
        distances |= {source: max(distances[source], distance + 1) for source in tensor.sources}
    nodes = [(tensor.layer, tuple(numbers[source] for source in tensor.sources)) for tensor in tensors]
    return nodes, [numbers[output] for output in outputs], sorted(met, key=lambda layer: -met[layer])
