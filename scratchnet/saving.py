"""A model as a tree of plain values and arrays, and back."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from scratchnet import initializers, layers, losses, metrics, optimizers, regularizers
from scratchnet.archive import UnusableFileError, read_archive
from scratchnet.backend import get_device
from scratchnet.config import Configurable, is_built_in
from scratchnet.files import StrPath
from scratchnet.layers.weights import assign
from scratchnet.optimizers import schedules
from scratchnet.pixels import check_style
from scratchnet.training.trainable import Trainable

AGAIN = "again:"  # in place of a class's name, for a layer that is shared
CUSTOM = "custom:"  # marks a user's class, so that a built-in one of the same name never takes its place
BUILT_IN: dict[str, Any] = {  # models.py adds its own
    cls.__name__: cls
    for module in (initializers, layers, losses, metrics, optimizers, regularizers, schedules)
    for cls in vars(module).values()
    if isinstance(cls, type) and issubclass(cls, Configurable)
}


def describe(value: Any, seen: list[Any] | None = None) -> Any:
    """Replace each layer, loss and the like by its class's name and its constructor's arguments.

    They are collected in `seen`, if it is given. A layer that comes again is then only its place in there.
    """
    if isinstance(value, layers.Layer) and value in (seen or ()):
        return {"class_name": AGAIN, "config": (seen or []).index(value)}
    if isinstance(value, Configurable):
        prefix = "" if is_built_in(type(value)) else CUSTOM
        description = {"class_name": prefix + type(value).__name__, "config": describe(value.get_config(), seen)}
        if seen is not None:
            seen.append(value)
        return description
    if isinstance(value, dict):
        return {key: describe(item, seen) for key, item in value.items()}
    return [describe(item, seen) for item in value] if isinstance(value, list | tuple) else value


def construct(value: Any, custom_objects: Mapping[str, Any], made: list[Any] | None = None) -> Any:
    """The reverse of `describe`. Only built-in classes and those of `custom_objects` can be named."""
    made = [] if made is None else made
    if isinstance(value, list):
        return [construct(item, custom_objects, made) for item in value]
    if not isinstance(value, dict):
        return value
    if value.keys() != {"class_name", "config"}:
        return {key: construct(item, custom_objects, made) for key, item in value.items()}
    if value["class_name"] == AGAIN:
        return made[value["config"]]
    name = value["class_name"].removeprefix(CUSTOM)
    cls = custom_objects.get(name) if name != value["class_name"] else BUILT_IN.get(name)
    if cls is None:
        raise UnusableFileError(f"uses {name}, which is not built in. Pass custom_objects={{{name!r}: {name}}}.")
    made.append(getattr(cls, "from_saved", cls)(**construct(value["config"], custom_objects, made)))
    return made[-1]


def load_model(
    filepath: StrPath | None = None,
    custom_objects: Mapping[str, type] | None = None,
    compile: bool = True,
    *,
    device: str = "cpu",
    path: StrPath | None = None,
) -> Any:
    """Open a file from `save` or a checkpoint, on either device. `custom_objects` maps names to your own classes."""
    target = get_device(device)
    with read_archive(filepath or path or "") as tree:
        if "architecture" not in tree:
            raise UnusableFileError("holds only weights. Build the model, and call model.load_weights(path).")
        model = construct(tree["architecture"], custom_objects or {})
        for weight in model.all_weights:
            setattr(weight.layer, weight.name, weight.value.astype(model.dtype))
        restore_state(model, tree)
        check_attributes(model)
        model.trained_on = [np.asarray(rows, np.uint64).ravel() for rows in tree.get("trained_on", ())]
        if tree.get("is_wrapped_run"):
            model = model.unwrapped()
        if tree["compiled"] and compile:
            model.compile(**construct(tree["compiled"], custom_objects or {}))
            model.optimizer.iterations = tree["iterations"]
            model.optimizer.clear_slots()
            if model.optimizer.iterations:
                model.claim_optimizer()
    model._device = target
    return model


def check_attributes(model: Any) -> None:
    names = model.class_names
    if names is not None and not (isinstance(names, list | tuple | np.ndarray) and all(map(np.isscalar, names))):
        raise ValueError(f"class_names must be a list of words or numbers; got {names!r:.80}.")
    if not isinstance(model.metadata, dict):
        raise ValueError(f"metadata must be a dict; got {model.metadata!r:.80}.")
    check_style(model.pixel_style)


def weights_tree(model: layers.Layer) -> dict[str, Any]:
    return {"weights": [weight.numpy() for weight in model.all_weights]}


def read_weights(path: StrPath, model: layers.Layer) -> None:
    """From a file of weights, a model file or a checkpoint: all of them, or on an error none."""
    with read_archive(path) as tree:
        arrays = [np.asarray(array, float) for array in tree["weights"]]
    try:
        assign(model.all_weights, arrays)
    except ValueError as error:
        raise ValueError(f"{path} is from another architecture: {error}") from None


def attributes_of(owner: Any) -> dict[str, Any]:
    return {name: getattr(owner, name) for name in owner.saved_attributes}


def restore_attributes(owner: Any, saved: Mapping[str, Any]) -> None:
    for name in owner.saved_attributes:
        setattr(owner, name, saved[name])


def model_tree(model: Trainable) -> dict[str, Any]:
    compiled = {"optimizer": model.optimizer, "loss": model.loss, "metrics": model.metrics} if model.compiled else None
    iterations = model.optimizer.iterations if model.compiled else 0
    return {
        "architecture": describe(model, []),
        "compiled": describe(compiled),
        "iterations": iterations,
        "trained_on": model.trained_on,
        **model_state(model),
    }


def model_state(model: Trainable) -> dict[str, Any]:
    """What `restore_state` takes."""
    return {
        **weights_tree(model),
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
