"""Opening a graph into its straight runs and the forks between them, so that the rest of the engine sees rows."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from scratchnet.layers import Average, Chain, Ensemble, Graph, Layer
from scratchnet.layers.graph import Node


def flattened(layer: Any) -> Iterator[Layer]:
    """The layers in order, with nested models opened up. From each fork to where its paths meet is one Graph."""
    if not is_plain_graph(layer):
        yield layer
        return
    nodes, start = layer.nodes, 0
    last_reader = {source: n for n, (_, sources) in enumerate(nodes, 1) for source in sources}
    last_reader |= dict.fromkeys(layer.ends, len(nodes) + 1)
    needed_until = 0
    for n, (inner, _) in enumerate(nodes, 1):
        needed_until = max(needed_until, last_reader[n - 1])
        if needed_until == n and not (layer.ends and n == len(nodes)):  # all that follows depends on this node alone
            yield from flattened(inner) if n == start + 1 and not inner.takes_list else [_part(nodes[:n], start)]
            start = n
    if layer.ends:
        yield _part(nodes, start, layer.ends)


def _part(nodes: list[Node], start: int, ends: tuple[int, ...] = ()) -> Graph:
    shifted = [(layer, tuple(source - start for source in sources)) for layer, sources in nodes[start:]]
    return Graph().wire(shifted, (end - start for end in ends))


def with_runs_as_chains(graph: Graph) -> tuple[list[Node], list[int]]:
    """The graph's nodes and ends, with a Chain for each run of layers whose outputs go only to the next."""
    readers = Counter([*graph.ends, *(source for _, sources in graph.nodes for source in sources)])
    nodes: list[Any] = []
    numbers = [0]  # the new one of each value
    for n, (layer, sources) in enumerate(graph.nodes):
        if layer.takes_list:
            nodes.append((layer, tuple(numbers[source] for source in sources)))
        elif nodes and sources == (n,) and readers[n] == 1 and not nodes[-1][0].takes_list:
            nodes[-1][0].layers.append(layer)
        else:
            nodes.append((Chain([layer]), (numbers[sources[0]],)))
        numbers.append(len(nodes))
    return nodes, [numbers[end] for end in graph.ends]


def averaged(layer: Layer) -> list[Layer]:
    """The members of an Ensemble, or each branch of a graph that ends in Average. Of other layers, none."""
    if isinstance(layer, Ensemble):
        return layer.members
    if not (isinstance(layer, Graph) and layer.layers and type(layer.nodes[-1][0]) is Average and not layer.ends):
        return []
    return [_up_to(layer.nodes, source) for source in layer.nodes[-1][1]]


def _up_to(nodes: list[Node], value: int) -> Graph:
    needed = {0, value}
    for n in range(value, 0, -1):
        needed.update(nodes[n - 1][1] if n in needed else ())
    kept = sorted(needed)
    return Graph().wire([(nodes[n - 1][0], tuple(map(kept.index, nodes[n - 1][1]))) for n in kept[1:]])


def is_plain_graph(layer: Layer) -> bool:
    passes = ("forward", "backward", "backpropagate")
    return all(getattr(getattr(layer, name), "__func__", None) is getattr(Graph, name) for name in passes)
