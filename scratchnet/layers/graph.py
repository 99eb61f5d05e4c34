"""Layers that feed each other: backpropagation itself."""

from collections.abc import Callable, Iterable
from typing import Any

from scratchnet.backend import Array, Shape, Step
from scratchnet.layers.base import Cache, Grads, Layer

Node = tuple[Layer, tuple[int, ...]]  # a layer, and the values that it reads: 0 is the input, n the nth node's output


class Graph(Layer):
    """Forward visits the nodes in order, and backward in reverse: the chain rule. Where paths fork, gradients add."""

    is_base = True
    wiring: tuple[tuple[int, tuple[int, ...]], ...] | None = None  # the nodes, with places in `layers`; None is a row
    ends: tuple[int, ...] = ()  # the values that come out, if there are several; otherwise it is the last

    def __init__(self, layers: Iterable[Layer] = (), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.layers = list(layers)

    @property
    def nodes(self) -> list[Node]:
        if self.wiring is None:
            return [(layer, (place,)) for place, layer in enumerate(self.layers)]
        return [(self.layers[place], sources) for place, sources in self.wiring]

    def wire(self, nodes: list[Node], ends: Iterable[int] = (), order: Iterable[Layer] = ()) -> "Graph":
        """Take these nodes. `layers` then holds each layer once, first those of `order`."""
        self.layers = list(dict.fromkeys([*order, *(layer for layer, _ in nodes)]))
        self.wiring, self.ends = tuple((self.layers.index(layer), sources) for layer, sources in nodes), tuple(ends)
        return self

    def follow(self, x: Any, visit: Callable[[Layer, Any], Any]) -> Any:
        """Take x to the outputs. `visit(layer, inputs)` gives a layer's output, be that an array, a shape or a name."""
        values, nodes = {0: x}, self.nodes
        last_reader = {source: n for n, (_, sources) in enumerate(nodes, 1) for source in sources}
        for n, (layer, sources) in enumerate(nodes, 1):
            values[n] = visit(layer, tuple(map(values.get, sources)) if layer.takes_list else values[sources[0]])
            values = {k: value for k, value in values.items() if k in (n, *self.ends) or last_reader[k] > n}
        return tuple(values[end] for end in self.ends) or values[len(nodes)]

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return self.follow(input_shape, lambda layer, shape: layer.connect(shape))

    def forward(self, x: Array, step: Step) -> tuple[Array, Cache]:
        caches = []

        def visit(layer: Layer, inputs: Array) -> Array:
            y, cache = layer.forward(inputs, step)
            caches.append(cache if step.with_backward else None)
            return y

        return self.follow(x, visit), caches

    def backward(self, dy: Array, caches: Cache, step: Step) -> tuple[Array, Grads]:
        """A value's readers all come after it, so by its turn each of them has added its share."""
        gradients = {len(caches): dy}
        for n, (layer, sources) in reversed(list(enumerate(self.nodes, 1))):
            dx = layer.backpropagate(gradients.pop(n), caches[n - 1], step)
            for source, share in zip(sources, dx if layer.takes_list else [dx], strict=True):
                gradients[source] = gradients[source] + share if source in gradients else share
        return gradients[0], {}
