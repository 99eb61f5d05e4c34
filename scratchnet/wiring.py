"""Following a change to a model's lists of layers."""

from scratchnet.layers import Graph, Layer


class Wiring:
    """A model's lists of layers, as they were when its shapes were worked out."""

    def __init__(self, model: Graph) -> None:
        self.own = list(model.layers)
        inner = (each for layer in model.layers for each in layer.walk())
        self._nested = [(chain, list(chain.layers)) for chain in inner if isinstance(chain, Graph)]

    def holds_for(self, model: Graph) -> bool:
        return model.layers == self.own and all(chain.layers == layers for chain, layers in self._nested)


def reconnect(layer: Layer) -> None:
    """Innermost first, renew the output shape of each built layer that holds a list of layers."""
    if any(isinstance(each, Graph) for each in layer.walk()):
        for inner in layer.inner_layers():
            reconnect(inner)
        if layer.input_shape and layer.output_shape:
            layer.output_shape = layer.compute_output_shape(layer.input_shape)
