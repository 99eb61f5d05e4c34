"""A model file with everything else that a run needs to go on exactly as if it had never stopped."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from scratchnet.archive import UnusableFileError, read_archive, write_archive
from scratchnet.backend import to_host
from scratchnet.config import Configurable
from scratchnet.saving import attributes_of, describe, model_tree, restore_attributes, restore_state
from scratchnet.training.loop import Run

INCIDENTAL = {"name", "seed", "trainable", "verbose", "filepath"}  # restored from the checkpoint, or harmless


def run_settings(run: Run) -> dict[str, Any]:
    """What must be the same for a checkpoint to belong to this run. The number of epochs may differ."""
    optimizer = run.model.optimizer
    settings = {
        "model": describe(run.model),
        "optimizer": [
            type(optimizer).__name__,
            optimizer.get_config() | {"learning_rate": describe(optimizer.schedule) or optimizer.first_learning_rate},
        ],
        "loss": describe(run.model.loss),
        "metrics": describe(run.model.metrics),
        "callbacks": [
            describe(callback) if isinstance(callback, Configurable) else type(callback).__name__
            for callback in run.callbacks
            if callback.saved_attributes
        ],
        "batch size": [run.training.batch_size, run.training.steps],
        "shuffling": run.shuffle,
        "training data": run.training.fingerprint(),
        "validation data": run.validation and run.validation.fingerprint(),
    }
    return json.loads(
        json.dumps(settings, default=lambda array: array.tolist()),
        object_hook=lambda node: {key: value for key, value in node.items() if key not in INCIDENTAL},
    )


def _in_use(settings: Any) -> Any:
    """Without the options that are off, since an older checkpoint may not know of them."""
    if isinstance(settings, dict):
        return {name: _in_use(value) for name, value in settings.items() if value is not None and value is not False}
    return list(map(_in_use, settings)) if isinstance(settings, list) else settings


def save_checkpoint(path: Path, run: Run, settings: Mapping[str, Any]) -> None:
    optimizer = run.model.optimizer
    training = {
        "settings": settings,
        "next_epoch": run.next_epoch,
        "stop_training": run.model.stop_training,
        "learning_rate": optimizer.learning_rate,
        "slots_began": optimizer.slots_began,
        "slots": [to_host(optimizer.slots(weight)) for weight in run.model.weights],
        "callbacks": [attributes_of(callback) for callback in run.callbacks if callback.saved_attributes],
    }
    write_archive(path, {**model_tree(run.model), "training": training}, run.engine.cluster.writing)


def restore_checkpoint(path: Path, run: Run, settings: Mapping[str, Any]) -> None:
    """If there is one."""
    if (content := run.engine.cluster.read(path)) is None:
        return
    with read_archive(path, content) as tree:
        saved, optimizer = tree["training"], run.model.optimizer
        then = saved["settings"]
        if changed := [name for name, now in settings.items() if _in_use(then.get(name, now)) != _in_use(now)]:
            raise UnusableFileError(
                f"is from a run with different {', '.join(changed)}. Go back to those, or use another folder."
            )
        restore_state(run.model, tree)
        run.next_epoch, run.model.stop_training = saved["next_epoch"], saved["stop_training"]
        optimizer.iterations, optimizer.slots_began = tree["iterations"], saved["slots_began"]
        for name, value in sorted(tree["compiled"]["optimizer"]["config"].items(), key=lambda item: bool(item[1])):
            if name in optimizer.checks:  # a callback may have changed it; what is off goes first
                setattr(optimizer, name, value)
        if not optimizer.schedule:
            optimizer.learning_rate = saved["learning_rate"]
        for weight, slots in zip(run.model.weights, saved["slots"], strict=True):
            optimizer.slots(weight)[...] = run.engine.device.xp.asarray(slots)
        stateful = [callback for callback in run.callbacks if callback.saved_attributes]
        for callback, attributes in zip(stateful, saved["callbacks"], strict=True):
            restore_attributes(callback, attributes)
