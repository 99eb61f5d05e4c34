"""Reading images from a file or folder of any supported kind."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from scratchnet.data.idx import IDX_NAME, read_idx_images
from scratchnet.data.image_set import ImageSet
from scratchnet.data.npz import read_npz
from scratchnet.data.pictures import Decode, is_picture, pictures_in, read_class_folders, read_digit_pictures
from scratchnet.data.pixel_csv import read_pixel_csv
from scratchnet.data.sources import Source, entries, open_bytes, unzipped
from scratchnet.data.values import SHAPE_OPTION, Shape
from scratchnet.files import StrPath

_TABLE_NAME = re.compile(r"\.(csv|tsv|npz)(\.gz|\.zip)?$", re.IGNORECASE)
_PART_WORDS = {"train": {"train", "training"}, "test": {"test", "testing", "t10k"}, "dig": {"dig"}}
_NOT_IMAGES = {"labels", "y", "submission", "predictions"}


def read_images(path: StrPath, *, shape: Shape | None = None, label_column: str | None = None) -> ImageSet:
    """Read a pixel CSV, IDX file, .npz, picture or folder of pictures, or the training set of a competition.

    `shape` is (H, W) or (H, W, C), for images that are not square and grey. `label_column` is a column's name,
    "first", "last" or "none", for a file that does not show where its labels are.
    """
    return read_source(Path(path).expanduser(), shape, label_column)


def read_source(
    source: Source,
    shape: Shape | None,
    label_column: str | None,
    decode: Decode | None = None,
    group_column: str | None = None,
) -> ImageSet:
    if shape is not None:
        if np.shape(shape) not in ((2,), (3,)) or not all(isinstance(n, int | np.integer) and n > 0 for n in shape):
            raise ValueError(f"{SHAPE_OPTION} must be (height, width) or (height, width, channels), not {shape!r}")
        shape = tuple(map(int, shape))
    with unzipped(source) as content:
        found = (_read_folder if content.is_dir() else _read_file)(content, shape, label_column, decode, group_column)
    return replace(found, labels=None) if label_column == "none" else found


def _read_file(
    file: Source, shape: Shape | None, label_column: str | None, decode: Decode | None, group_column: str | None
) -> ImageSet:
    if is_picture(file):
        return read_digit_pictures([file], shape, decode)
    if IDX_NAME.search(file.name) and not _TABLE_NAME.search(file.name):
        return read_idx_images(file, shape)
    with open_bytes(file) as stream:
        return (read_npz if file.suffix.lower() == ".npz" else read_pixel_csv)(
            stream, shape, label_column, group_column
        )


def _read_folder(
    folder: Source, shape: Shape | None, label_column: str | None, decode: Decode | None, group_column: str | None
) -> ImageSet:
    if train := find_part(folder, "train"):
        return read_source(train, shape, label_column, decode, group_column)
    pictures, subfolders = pictures_in(folder), [entry for entry in entries(folder) if entry.is_dir()]
    if pictures and subfolders:
        raise ValueError(f"{folder}: it holds both pictures and folders; put {pictures[0].name} in its class's folder")
    if pictures:
        return read_digit_pictures(pictures, shape, decode)
    if subfolders:
        return read_class_folders(subfolders, shape, decode)
    files = [entry for entry in entries(folder) if _is_image_file(entry)]
    if len(files) != 1:
        names = [entry.name for entry in entries(folder)[:10]]
        raise ValueError(f"{folder}: expected train.csv, pictures or a folder for each class, but found {names}")
    return read_source(files[0], shape, label_column, decode, group_column)


def find_part(folder: Source, part: str) -> Source | None:
    """The "train", "test" or "dig" images in a folder: train.csv, mnist_train.csv, train-images-idx3-ubyte, ..."""
    by_stem: dict[str, Source] = {}
    for entry in entries(folder):
        if _PART_WORDS[part] & _words(entry) and (_is_image_file(entry) or _is_part_folder(entry, part)):
            by_stem.setdefault(entry.name.lower().split(".")[0], entry)  # train.csv stands for train.csv.gz too
    if len(by_stem) > 1 and part not in by_stem:
        raise ValueError(f"{folder}: any of {[entry.name for entry in by_stem.values()]} could be the {part} set")
    return by_stem.get(part) or next(iter(by_stem.values()), None)


def _words(entry: Source) -> set[str]:
    return set(re.split(r"[^a-z0-9]", entry.name.lower()))


def _is_image_file(entry: Source) -> bool:
    has_format = _TABLE_NAME.search(entry.name) or IDX_NAME.search(entry.name)
    return bool(has_format) and entry.is_file() and not _NOT_IMAGES & _words(entry)


def _is_part_folder(entry: Source, part: str) -> bool:
    """A folder called train with pictures directly in it is a class, like one called car."""
    return entry.is_dir() and (part != "train" or any(inner.is_dir() for inner in entries(entry)))
