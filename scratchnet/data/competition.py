"""A Kaggle competition: finding its files, reading them, and writing a submission."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from scratchnet.data.csv_table import CsvTable
from scratchnet.data.image_set import ImageSet
from scratchnet.data.pixel_csv import convert
from scratchnet.data.reading import find_part, read_source
from scratchnet.data.sources import Source, entries, open_bytes, unzipped
from scratchnet.data.values import LABEL_OPTION, Shape, as_ids
from scratchnet.files import StrPath, atomic_write

USUAL_PLACES = (
    "data",
    "data/Kannada-MNIST",
    "data/Kannada-MNIST.zip",
    "../input/Kannada-MNIST",
    "/kaggle/input/Kannada-MNIST",
    "/kaggle/input/competitions/Kannada-MNIST",
)


@dataclass(frozen=True)
class Competition:
    """A training set, and whatever other sets came with it."""

    train: ImageSet  # always has labels
    test: ImageSet | None = None  # always has ids
    dig: ImageSet | None = None  # Dig-MNIST: other writers and another scanner
    submission_columns: tuple[str, str] = ("id", "label")
    generated: bool = False  # the built-in digits, not handwriting


def find_competition() -> Path | None:
    """The first of the usual places that holds a training set."""
    for place in map(Path, USUAL_PLACES):
        if place.exists():
            with unzipped(place) as folder:
                if folder.is_dir() and find_part(folder, "train"):
                    return place
    if "KAGGLE_KERNEL_RUN_TYPE" in os.environ:
        raise FileNotFoundError(
            "the Kannada-MNIST data is not attached to this notebook: "
            "choose Add Input, search the competitions for Kannada MNIST, and add it"
        )
    return None


def read_competition(
    path: StrPath, *, shape: Shape | None = None, label_column: str | None = None, group_column: str | None = None
) -> Competition:
    """Read a competition's folder or zip, or any labelled set that `read_images` reads, with the same options.

    `group_column` names a CSV column or .npz array that says who wrote each training image.
    """
    with unzipped(Path(path).expanduser()) as source:
        train_file = find_part(source, "train") if source.is_dir() else None
        train = _read_labelled(train_file or source, shape, label_column, group_column)
        if group_column and train.groups is None:
            raise ValueError(f"{train_file or source}: it has no group column called {group_column!r}")
        if train_file is None:
            return Competition(train)

        shape = train.images.shape[1:]  # the other sets are refused unless they have it too
        dig_file, test_file = find_part(source, "dig"), find_part(source, "test")
        dig = _read_labelled(dig_file, shape, label_column, group_column) if dig_file else None
        if test_file is None:
            return Competition(train, dig=dig)

        test = _read_test(test_file, shape, label_column, group_column)
        columns, sample_ids = _read_sample_submission(source)
        columns = columns or (("ImageId", "Label") if test.ids is None else ("id", "label"))
        if test.ids is None:
            count = len(test.images)
            test = replace(test, ids=sample_ids if len(sample_ids) == count else np.arange(1, count + 1))
        return Competition(train, test, dig, columns)


def _read_labelled(source: Source, shape: Shape | None, label_column: str | None, group_column: str | None) -> ImageSet:
    found = read_source(source, shape, label_column, group_column=group_column)
    if found.labels is None:
        raise ValueError(
            f"{source}: these images have no labels. A CSV needs a label column, which {LABEL_OPTION} can name; "
            "an IDX file needs its label file beside it; pictures need a folder for each class"
        )
    return found


def _read_test(source: Source, shape: Shape, label_column: str | None, group_column: str | None) -> ImageSet:
    """Most test sets have no labels, so `label_column` applies only to one that asks for it."""
    try:
        return read_source(source, shape, None, group_column=group_column)
    except ValueError as error:
        if label_column is None or LABEL_OPTION not in str(error):
            raise
    return read_source(source, shape, label_column, group_column=group_column)


def _read_sample_submission(folder: Source) -> tuple[tuple[str, str] | None, np.ndarray]:
    """Its column names and ids; None and no ids if there is no such file."""
    for entry in entries(folder):
        if re.match(r"sample.?submission\.csv", entry.name, re.IGNORECASE):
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
    columns = [column if column.dtype.kind in "biuf" else column.map(_inert) for _, column in table.items()]
    return pd.concat(columns, axis="columns").rename(columns=_inert).to_csv(index=False, lineterminator="\n")


def _inert(cell: object) -> object:
    """A leading apostrophe is how spreadsheets mark text."""
    if isinstance(cell, str) and re.match(r"\s*[=+\-@]", cell) and not re.fullmatch(r"[-+]\d+(\.\d+)?", cell):
        return f"'{cell}"
    return cell
