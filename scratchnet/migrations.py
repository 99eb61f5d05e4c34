"""Bringing the tree of an older model file or checkpoint up to the present format, in place."""

from typing import Any


def _from_1(tree: dict[str, Any]) -> None:
    training = tree.get("training")
    # Only a checkpoint had the optimizer's count. The model's is the same, or higher if it was compiled again.
    tree["iterations"] = training.pop("iterations") if training else tree["layer_state"][0]["steps_taken"]
    if training:
        training["slots_began"] = 0
        settings = training["settings"]
        validated = any("val_loss" in callback.get("history", ()) for callback in training["callbacks"])
        for name in ["training data", "validation data"] if validated else ["training data"]:
            if settings[name] is None:  # lists of batches had no hash, so there is nothing to compare
                del settings[name]


MIGRATIONS = {1: _from_1}  # each leads to the next version
