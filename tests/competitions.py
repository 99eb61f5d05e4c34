"""Tiny competitions on disk, and running commands on them."""

from pathlib import Path

import pandas as pd
from helpers import blobs

from scratchnet import cli

EXAMPLES = Path(__file__).parents[1] / "examples"
QUICKLY = ("--recipe", "classic5", "--batch-size", "8")


def pixel_table(images, **first_columns):
    pixels = pd.DataFrame(images.reshape(len(images), -1)).add_prefix("pixel")
    return pd.concat([pd.DataFrame(first_columns), pixels], axis="columns")


def bands(rows, seed=0):
    """8×8 images, black but for a band whose place is the class."""
    images, classes = blobs(rows, seed=seed)
    return (images * (images >= 150)).astype("uint8"), classes


def write_competition(folder, names=(0, 1, 2), ids=(7, 3, 9), rows=60):
    """The test images have the three classes in order."""
    folder.mkdir(parents=True)
    for name, count, seed in (("train", rows, 0), ("Dig-MNIST", 9, 1)):
        images, classes = bands(count, seed)
        pixel_table(images, label=[names[c] for c in classes]).to_csv(folder / f"{name}.csv", index=False)
    pixel_table(bands(3, seed=2)[0], **({"id": ids} if ids else {})).to_csv(folder / "test.csv", index=False)
    return folder


def run(*arguments):
    cli.main([str(argument) for argument in arguments])
