"""A model as a tree of plain values and arrays, and back."""

from collections.abc import Iterator, Mapping
from typing import Any

from scratchnet import initializers, layers, losses, optimizers, regularizers, schedules
from scratchnet.archive import UnusableFileError
from scratchnet.config import Configurable, is_built_in
from scratchnet.layers.weights import assign
from scratchnet.training.trainable import Trainable

CUSTOM = "custom:"  # marks a user's class, so that a built-in one of the same name never takes its place
BUILT_IN = {
    cls.__name__: cls
    for module in (initializers, layers, losses, optimizers, regularizers, schedules)
    for cls in vars(module).values()
    if isinstance(cls, type) and issubclass(cls, Configurable)
}


def describe(value: Any) -> Any:
    """Replace each layer, loss and the like by its class's name and its constructor's arguments."""
    if isinstance(value, Configurable):
        prefix = "" if is_built_in(type(value)) else CUSTOM
        return {"class_name": prefix + type(value).__name__, "config": describe(value.get_config())}
    if isinstance(value, dict):
        return {key: describe(item) for key, item in value.items()}
    return [describe(item) for item in value] if isinstance(value, list | tuple) else value


def construct(value: Any, custom_objects: Mapping[str, type]) -> Any:
    """The reverse of `describe`. Only built-in classes and those of `custom_objects` can be named."""
    if isinstance(value, list):
        return [construct(item, custom_objects) for item in value]
    if not isinstance(value, dict):
        return value
    if value.keys() != {"class_name", "config"}:
        return {key: construct(item, custom_objects) for key, item in value.items()}
    name = value["class_name"].removeprefix(CUSTOM)
    cls = custom_objects.get(name) if name == "Sequential" or name != value["class_name"] else BUILT_IN.get(name)
    if cls is None:
        raise UnusableFileError(f"uses {name}, which is not built in. Pass custom_objects={{{name!r}: {name}}}.")
    return cls(**construct(value["config"], custom_objects))


def attributes_of(owner: Any) -> dict[str, Any]:
    return {name: getattr(owner, name) for name in owner.saved_attributes}


def restore_attributes(owner: Any, saved: Mapping[str, Any]) -> None:
    for name in owner.saved_attributes:
        setattr(owner, name, saved[name])


def model_tree(model: Trainable) -> dict[str, Any]:
    compiled = {"optimizer": model.optimizer, "loss": model.loss, "metrics": model.metrics} if model.compiled else None
    iterations = model.optimizer.iterations if model.compiled else 0
    return {
        "architecture": describe(model),
        "compiled": describe(compiled),
        "iterations": iterations,
        **model_state(model),
    }


def model_state(model: Trainable) -> dict[str, Any]:
    """What `restore_state` takes."""
    return {
        "weights": [weight.numpy() for weight in model.all_weights],
        "layer_state": [{"trainable": layer.trainable, **attributes_of(layer)} for layer in model.walk()],
    }


def restore_state(model: Trainable, tree: Mapping[str, Any]) -> None:
    saved = list(dict.fromkeys(_outside_dicts(model)) if tree.get("lacks_layers_in_dicts") else model.walk())
    if lost := [weight.path for weight in model.all_weights if weight.layer not in saved]:
        raise UnusableFileError(f"lacks {lost[0]}: version 0.1.0 did not save layers in dicts. Train it again.")
    assign(model.all_weights, tree["weights"])
    for layer, state in zip(saved, tree["layer_state"], strict=True):  # outer layers first
        layer.trainable = state["trainable"]
        restore_attributes(layer, state)


def _outside_dicts(layer: layers.Layer) -> Iterator[layers.Layer]:
    """The layers that format 1 knew of."""
    yield layer
    groups = [value if isinstance(value, list | tuple) else [value] for value in vars(layer).values()]
    for inner in layer.inner_layers():
        if any(inner is item for group in groups for item in group):
            yield from _outside_dicts(inner)
