"""Tiny competitions on disk, and running commands on them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import assert_same_weights, blobs
from PIL import Image, ImageDraw

from scratchnet import Sequential, cli, load_model
from scratchnet.ensembles import networks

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


def photo(kind, rng, side=16):
    """Soft blotches whose commonest colour is the class, 0 to 2."""
    blotches = rng.uniform(0, 170, (4, 4, 3)) + 85 * np.eye(3)[kind]
    return Image.fromarray(blotches.astype("uint8")).resize((side, side))


def disc(kind, rng, side=16):
    """Red, green or blue, in the middle of white."""
    picture = Image.new("RGB", (side, side), "white")
    colour = tuple((rng.integers(40, size=3) + 200 * np.eye(3, dtype=int)[kind]).tolist())
    ImageDraw.Draw(picture).ellipse([side // 4, side // 4, side * 3 // 4, side * 3 // 4], colour)
    return picture


def day_or_night(kind, rng, side=16):
    """Grey: bright for class 0, dim for class 1 and dark for class 2."""
    return Image.fromarray((rng.uniform(0, 20, (side, side)) + (235, 110, 0)[kind]).astype("uint8"))


def write_pictures(folder, draw, count, *, flat=False, suffix="png", seed=0):
    """Of the classes a, b and c in turn. Each file's name starts with its class."""
    rng = np.random.default_rng(seed)
    for index in range(count):
        name = "abc"[index % 3]
        (place := Path(folder, "" if flat else name)).mkdir(parents=True, exist_ok=True)
        draw(index % 3, rng).save(place / f"{name}{index}.{suffix}")
    return Path(folder)


def members(model):
    return [Sequential(layers) for layers in networks(model)]


def run(*arguments):
    cli.main([str(argument) for argument in arguments])


def assert_same_run(first, second):
    assert_same_weights(load_model(f"{first}/model.npz"), load_model(f"{second}/model.npz"))
    pd.testing.assert_frame_equal(pd.read_csv(f"{first}/history.csv"), pd.read_csv(f"{second}/history.csv"))


def refusal(capsys, arguments):
    with pytest.raises(SystemExit, match="1"):
        run(*arguments)
    return capsys.readouterr().err
