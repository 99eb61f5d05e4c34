"""The networks inside a model that averages several, or several views of one."""

from typing import Any

from scratchnet.engine.branches import averaged, flattened, is_plain_graph
from scratchnet.layers import Average, Chain, Ensemble, Graph, Layer, TestTimeAugmentation
from scratchnet.layers.tensors import Tensor
from scratchnet.pixels import shared_style
from scratchnet.training.trainable import Trainable


def paths(model: Layer) -> list[list[Layer]]:
    """The layers from input to output: one list, or one for each member of a final Ensemble or Average."""
    *body, last = list(flattened(model)) or [Chain()]
    return [[*body, *path] for member in averaged(last) for path in paths(member)] or [[*body, last]]


def networks(model: Layer) -> list[list[Layer]]:
    """The `paths` with weights of their own, which leaves out test-time views."""
    by_weights: dict[frozenset[Any], list[Layer]] = {}
    for path in paths(model):
        by_weights.setdefault(frozenset(Chain(path).all_weights), path)
    return list(by_weights.values())


def take_after(model: Any, ensemble: Ensemble) -> None:
    """Keep what its members know of their classes and their input, on which they must agree."""
    if not (members := _models_in(ensemble)):
        return
    numbers = range((members[0].output_shape or (0,))[-1])
    names = [list(numbers if member.class_names is None else member.class_names) for member in members]
    if other := next((each for each in names if list(map(str, each)) != list(map(str, names[0]))), None):
        raise ValueError(f"The ensemble's members have different class_names: {names[0]} and {other}.")
    style = shared_style([member.pixel_style for member in members])
    if not model.layers:
        model.pixel_style = style
    if any(member.class_names is not None for member in members):
        model.class_names = names[0]
    model.metadata = members[0].metadata | model.metadata
    model.trained_on = [rows for member in members for rows in member.trained_on]


def _models_in(layer: Layer) -> list[Any]:
    if isinstance(layer, Ensemble):
        return [model for member in layer.members for model in _models_in(member)]
    return [layer] if isinstance(layer, Trainable) else []


def name_members(model: Layer) -> None:
    """Start the name of each layer in an ensemble with its member's number."""
    for ensemble in [layer for layer in model.walk() if type(layer) is Ensemble]:
        for number, member in enumerate(ensemble.members, 1):
            for layer in member.walk():
                layer.name = f"member{number}_{layer.name}"


def spelled_out(layer: Layer, x: Any) -> Tensor:
    """`layer(x)` for a symbolic x, with no wrapper between the layers. They leave the model that they were in."""
    if isinstance(layer, Ensemble) and type(layer) in (Ensemble, TestTimeAugmentation):
        return Average()([spelled_out(member, x) for member in layer.members])
    if isinstance(layer, Graph) and is_plain_graph(layer):
        return layer.follow(x, spelled_out)
    sources = x if layer.takes_list else (x,)
    if layer._sources and layer._sources[0].origin is not sources[0].origin:
        layer._sources = None
    return Tensor.made_by(layer, sources)
