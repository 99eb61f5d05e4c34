"""Bringing the tree of an older model file or checkpoint up to the present format, in place."""

from typing import Any


def _from_1(tree: dict[str, Any]) -> None:
    training, tree["lacks_layers_in_dicts"] = tree.get("training"), True
    # Only a checkpoint had the optimizer's count. The model's is the same, or higher if it was compiled again.
    tree["iterations"] = training.pop("iterations") if training else tree["layer_state"][0]["steps_taken"]
    if training:
        training["slots_began"] = 0
        settings = training["settings"]
        validated = any("val_loss" in callback.get("history", ()) for callback in training["callbacks"])
        for name in ["training data", "validation data"] if validated else ["training data"]:
            if settings[name] is None:  # lists of batches had no hash, so there is nothing to compare
                del settings[name]
    model = tree["layer_state"][0]
    tree["is_wrapped_run"] = model["steps_taken"] == 0 and "submission_columns" in model["metadata"]
    if tree["compiled"] and tree["is_wrapped_run"]:
        # A run's ensemble was saved with its peak rate, at which more training would undo it.
        optimizer = tree["compiled"]["optimizer"]["config"]
        if not isinstance(peak := optimizer["learning_rate"], dict):
            optimizer["learning_rate"] = {"class_name": "OneCycle", "config": {"peak": peak, "total_steps": 1}}
            tree["iterations"] = 1
    is_grey = tree["architecture"]["config"]["input_shape"][2:] in ([], [1])
    for state in tree["layer_state"]:
        if "pixel_style" in state:
            state["pixel_style"] = _style_from_1(state["pixel_style"], is_grey)


def _style_from_1(old: dict[str, Any] | None, is_grey: bool) -> dict[str, Any]:
    """Format 1 kept only the brightest value, and took pictures for digits where it had measured nothing."""
    if old is None:
        return {"usual_range": [0, 255], "centred": True}
    brightest, background = old["brightest"], old["background"]
    is_plain = is_grey and (old["centred"] or background in (0, 1))
    return {
        "darkest": min(0, background * brightest),
        "brightest": brightest,
        "usual_range": [min(0, background * brightest), 255 if 127.5 < brightest <= 255 else brightest],
        "background": max(0, background) if is_plain else None,
        "centred": is_grey and old["centred"],
    }


MIGRATIONS = {1: _from_1}  # each leads to the next version
