"""A model's layers as a table."""

from collections.abc import Iterator

from scratchnet.layers import Graph
from scratchnet.tables import text_table


def summary_text(model: Graph, expand_nested: bool, show_trainable: bool) -> str:
    rows = [("Layer", "Type", "Output shape", "Parameters", "Trainable", "Inputs"), *_rows(model, expand_nested, "")]
    shown = [0, 1, 2, 3, *[4] * show_trainable, *[5] * any(row[5] for row in rows[1:])]
    table = text_table([[row[n] for n in shown] for row in rows], "<<<><<"[: len(shown)])
    total, trainable = model.count_params(), sum(weight.value.size for weight in model.trainable_weights)
    return f"{table}\nTotal parameters: {total:,} ({trainable:,} trainable, {total - trainable:,} not)"


def _rows(graph: Graph, expand_nested: bool, indent: str) -> Iterator[tuple[str, ...]]:
    nodes = graph.nodes if graph.wiring else []
    names = [layer.name for layer in (*graph.layers[:1], *(layer for layer, _ in nodes))]  # of each value
    for layer in graph.layers:
        calls = (", ".join(names[source] for source in sources) for each, sources in nodes if each is layer)
        inputs = ", ".join(dict.fromkeys(calls))
        shape, trainable = (None, *(layer.output_shape or ())), "NY"[layer.trainable] if layer.weights else "-"
        yield indent + layer.name, type(layer).__name__, str(shape), f"{layer.count_params():,}", trainable, inputs
        if expand_nested and isinstance(layer, Graph):
            yield from _rows(layer, expand_nested, indent + "  ")
