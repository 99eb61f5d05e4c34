"""The names that people give to the training, validation and test sets, and to images and labels."""

import re

PART_WORDS = {
    **dict.fromkeys(("training", "train"), "train"),
    **dict.fromkeys(("testing", "test", "t10k"), "test"),
    "dig": "dig",
    **dict.fromkeys(("validation", "valid", "val", "dev"), "val"),
}


def words(name: str) -> list[str]:
    """["x", "train"] from x_train, X-Train or xTrain."""
    return re.findall(r"t10k|[a-z]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def part_named(name: str) -> str | None:
    """The set that the name has a word for: "train", "val", "test" or "dig"."""
    found = words(name)
    return next((part for word, part in PART_WORDS.items() if word in found), None)
