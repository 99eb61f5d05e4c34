"""A name for every layer of a model, however deeply it is nested."""

from collections.abc import Collection, Iterator, Sequence

from scratchnet.layers.base import Layer


def by_name(model: Layer, inner_first: bool = False) -> dict[str, Layer]:
    """The layers inside, in order. Outer ones keep their names, and a name that is taken gets _1, _2 and so on."""
    depths = dict(_with_depths(model, 0, inner_first))
    names: dict[Layer, str] = {}
    for layer in sorted(depths, key=depths.__getitem__):
        options = (f"{layer.name}_{count}" if count else layer.name for count in range(len(depths) + 1))
        names[layer] = next(name for name in options if name not in names.values())
    return {names[layer]: layer for layer in depths}


def name_apart(layers: Sequence[Layer], taken: Collection[str] = ()) -> None:
    """Default names that clash get _1, _2 and so on, in the order in which their layers were made."""
    names = set(taken)
    for layer in sorted(layers, key=lambda layer: (layer.has_default_name, layer._serial)):
        stem, count = layer.name, 0
        while layer.name in names and layer.has_default_name:
            layer.name = f"{stem}_{(count := count + 1)}"
        names.add(layer.name)


def _with_depths(layer: Layer, depth: int, inner_first: bool) -> Iterator[tuple[Layer, int]]:
    for inner in layer.inner_layers():
        if inner is not getattr(layer, "activation", None) or inner.all_weights:  # which counts as part of its layer
            inside = list(_with_depths(inner, depth + 1, inner_first))
            yield from [*inside, (inner, depth)] if inner_first else [(inner, depth), *inside]
