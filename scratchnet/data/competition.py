"""A Kaggle competition: finding its files, reading them, and writing a submission."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from scratchnet.config import one_of
from scratchnet.data.csv_table import CsvTable
from scratchnet.data.image_set import ImageSet
from scratchnet.data.layouts import SAMPLE_SUBMISSION, Table, find_parts, found_sets
from scratchnet.data.pictures import Pictures
from scratchnet.data.pixel_csv import convert
from scratchnet.data.reading import checked_shape, read_part, read_set
from scratchnet.data.sources import Source, entries, open_bytes, unzipped
from scratchnet.data.values import LABEL_OPTION, Shape, as_ids
from scratchnet.files import StrPath, atomic_write
from scratchnet.pixels import DIGIT_EXTENT, PICTURE_KINDS, PixelStyle, Preparation, pixel_style, preparation
from scratchnet.tables import inert

LARGEST_SIDE = 512  # of pictures that are trained on at their own size

USUAL_PLACES = (
    "data",
    "data/Kannada-MNIST",
    "data/Kannada-MNIST.zip",
    "../input/Kannada-MNIST",
    "/kaggle/input/Kannada-MNIST",
    "/kaggle/input/competitions/Kannada-MNIST",
)


Found = TypeVar("Found", ImageSet, Pictures)


@dataclass(frozen=True)
class Competition:
    """A training set, and whatever other sets came with it."""

    train: ImageSet  # always has labels
    test: ImageSet | None = None  # always has ids
    dig: ImageSet | None = None  # Dig-MNIST: other writers and another scanner
    submission_columns: tuple[str, str] = ("id", "label")
    generated: bool = False  # the built-in digits, not handwriting
    val: ImageSet | None = None  # always has labels
    pixel_style: PixelStyle | None = None  # by which all its pictures were prepared


def find_competition() -> Path | None:
    """The first of the usual places that holds a training set."""
    for place in map(Path, USUAL_PLACES):
        if place.exists():
            with unzipped(place) as folder:
                if folder.is_dir() and find_parts(folder):
                    return place
    if "KAGGLE_KERNEL_RUN_TYPE" in os.environ:
        raise FileNotFoundError(
            "the Kannada-MNIST data is not attached to this notebook: "
            "choose Add Input, search the competitions for Kannada MNIST, and add it"
        )
    return None


def read_competition(
    path: StrPath,
    *,
    shape: Shape | None = None,
    label_column: str | None = None,
    group_column: str | None = None,
    pictures: str | None = None,
) -> Competition:
    """Read every set of a folder, zip or .npz, or any labelled set that `read_images` reads, with the same options.

    The training set decides how all pictures are prepared, unless `pictures` says "digits" or "photos".
    `group_column` names a CSV column or .npz array that says who wrote each training image.
    """
    with found_sets(path, label_column, group_column) as (source, sets):
        train, style = _read_training(sets["train"], checked_shape(shape), label_column, group_column, pictures)
        if group_column and train.groups is None:
            raise ValueError(f"{sets['train'].source}: it has no group column called {group_column!r}")
        like = train.images.shape[1:], preparation(style), label_column, group_column
        val, dig = (
            labelled(read_part(sets[part], part, *like), sets[part].source) if part in sets else None
            for part in ("val", "dig")
        )
        if "test" not in sets:
            return Competition(train, dig=dig, val=val, pixel_style=style)
        test = read_part(sets["test"], "test", *like)
        sample_columns, sample_ids = _read_sample_submission(source)

    columns = sample_columns or usual_columns(test)
    if test.ids is None:
        test = replace(test, ids=sample_ids if len(sample_ids) == len(test.images) else usual_ids(test))
    return Competition(train, test, dig, columns, val=val, pixel_style=style)


def usual_columns(test: ImageSet) -> tuple[str, str]:
    return ("ImageId", "Label") if test.ids is None else ("id", "label")


def usual_ids(test: ImageSet) -> np.ndarray:
    return np.arange(1, len(test.images) + 1) if test.ids is None else test.ids


def _read_training(
    found: Table | Pictures, shape: Shape | None, label_column: str | None, group_column: str | None, kind: str | None
) -> tuple[ImageSet, PixelStyle]:
    """The training set, and the one decision on how pictures are prepared."""
    chosen: PixelStyle = {} if kind is None else {"pictures": one_of("pictures", kind, PICTURE_KINDS)}
    if isinstance(found, Table):
        train = labelled(read_set(found, shape, None, label_column, group_column), found.source)
        return train, pixel_style(train.images) | chosen
    shape = labelled(found, found.source).shape(shape, kind, LARGEST_SIDE)
    train = labelled(read_set(found, shape, Preparation(kind or "photos"), label_column), found.source)
    style = {"centred": False} | pixel_style(train.images) | chosen | {"range": [0, 255]}
    if kind == "digits":
        style |= {"background": 0, "extent": DIGIT_EXTENT}
    elif kind is None and style["centred"]:
        train = read_set(found, shape, preparation(style), label_column)
    return train, style


def labelled(found: Found, source: Source) -> Found:
    if found.labels is None:
        raise ValueError(
            f"{source}: these images have no labels. A CSV needs a label column, which {LABEL_OPTION} can name; "
            "an IDX or .npy file needs its label file beside it; pictures need a folder for each class, or a "
            "labels.csv with their names and labels"
        )
    return found


def _read_sample_submission(folder: Source) -> tuple[tuple[str, str] | None, np.ndarray]:
    """Its column names and ids; None and no ids if there is no such file."""
    for entry in entries(folder) if folder.is_dir() else ():
        if SAMPLE_SUBMISSION.match(entry.name):
            with unzipped(entry) as file, open_bytes(file) as stream:
                table = CsvTable(stream)
                if table.header is None or table.width != 2:
                    raise ValueError("expected a header and two columns, such as id,label")
                return (table.header[0], table.header[1]), convert(table, table.text([0]), 0, as_ids)
    return None, np.array([])


def write_submission(
    path: StrPath, ids: ArrayLike, labels: ArrayLike, columns: tuple[str, str] = ("id", "label")
) -> None:
    """Write one row of id and label for each image. The file appears whole or not at all."""
    ids, labels = np.asarray(ids), np.asarray(labels)
    if ids.ndim != 1 or ids.shape != labels.shape:
        raise ValueError(f"expected one label for each id, but got shapes {labels.shape} and {ids.shape}")
    write_table(path, pd.DataFrame({0: ids, 1: labels}).set_axis(list(columns), axis="columns"))


def write_table(path: StrPath, table: pd.DataFrame) -> None:
    """Write `table_text` atomically."""
    with atomic_write(path) as file:
        file.write(table_text(table).encode())


def table_text(table: pd.DataFrame) -> str:
    """CSV, with no cell that a spreadsheet would run as a formula."""
    safe = table.set_axis(range(table.shape[1]), axis="columns")
    words = {name: safe[name].map(inert) for name, dtype in safe.dtypes.items() if dtype.kind not in "biuf"}
    for name, column in words.items():
        safe[name] = column
    return safe.to_csv(header=[str(inert(name)) for name in table.columns], index=False, lineterminator="\n")
