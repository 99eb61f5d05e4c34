"""NumPy archives of images, labels and ids, for one set or several."""

import re
import zipfile
from typing import IO

import numpy as np

from scratchnet.archive import read_npy
from scratchnet.data.image_set import ImageSet
from scratchnet.data.parts import PART_WORDS
from scratchnet.data.sources import Source, check_archive, open_bytes
from scratchnet.data.values import (
    LABEL_OPTION,
    LabelUnclearError,
    Shape,
    as_ids,
    as_images,
    labels_of_array,
    one_per_image,
)

IMAGE_NAMES = ("images", "x", "image", "imgs", "data", "features", "arr_0", "")
LABEL_NAMES = ("labels", "label", "y", "target", "targets", "arr_1")
ID_NAMES = ("ids", "id")

_PART = "|".join(PART_WORDS)
_NAME = re.compile(rf"(?P<before>{_PART})(?:[_ -]|(?=[xy]?$))(?P<a>.*)|(?P<b>[xy]|.*[_ -])(?P<after>{_PART})")


def parts_in_npz(source: Source) -> dict[str, str | None]:
    """Each set, and the part that its arrays are named for: None for plain `x` and `y`."""
    with open_bytes(source) as stream, zipfile.ZipFile(stream) as archive:
        stored = [part for part, names in _members(archive).items() if set(names) & set(IMAGE_NAMES)]
        if not stored:
            names = [name.removesuffix(".npy") for name in archive.namelist()]
            raise ValueError(f"expected an array called images, x, x_train or the like, but found {names}")
    parts = {part or "train": part for part in sorted(stored, key=bool, reverse=True)}
    return parts if "train" in parts else {"train": stored[0]} | {part: part for part in stored[1:] if part}


def read_npz(
    stream: IO[bytes], part: str | None, shape: Shape | None, label_column: str | None, group_column: str | None
) -> ImageSet:
    with zipfile.ZipFile(stream) as archive:
        check_archive(archive)
        by_part = _members(archive)
        members = by_part[part]
        if len(by_part) == 2 and not set(by_part.get(None, IMAGE_NAMES)) & set(IMAGE_NAMES):
            members = by_part[None] | members  # x_train with plain `labels`

        def load(name: str) -> np.ndarray:
            with archive.open(members[name]) as member:
                return read_npy(member)

        def load_ids(name: str | None, what: str) -> np.ndarray | None:
            if name is None or name not in members:
                return None
            return as_ids(one_per_image(load(name), len(images), what), lambda row: f"{what} {row + 1}")

        images = as_images(load(next(name for name in IMAGE_NAMES if name in members)), shape)
        group_name = group_column and _split_name(group_column)[1]
        others = [name for name in members if name not in (*IMAGE_NAMES, *ID_NAMES, group_name)]
        label_name = _label_name(others, label_column)
        labels = None if label_name is None else labels_of_array(load(label_name), len(images))
        id_name = next((name for name in ID_NAMES if name in members), None)
        return ImageSet(images, labels, load_ids(id_name, "id"), load_ids(group_name, "group"))


def _members(archive: zipfile.ZipFile) -> dict[str | None, dict[str, str]]:
    members: dict[str | None, dict[str, str]] = {}
    for member in archive.namelist():
        part, name = _split_name(member.removesuffix(".npy"))
        members.setdefault(part, {})[name] = member
    return members


def _split_name(name: str) -> tuple[str | None, str]:
    """("test", "x") from x_test, test_x or testX."""
    match = _NAME.fullmatch(name.lower())
    if match is None:
        return None, name.lower()
    return PART_WORDS[match["before"] or match["after"]], (match["a"] or match["b"] or "").strip("_ -")


def _label_name(others: list[str], label_column: str | None) -> str | None:
    if label_column == "none" or not (others or label_column):
        return None
    for name in [_split_name(label_column)[1]] if label_column else LABEL_NAMES:
        if name in others:
            return name
    raise LabelUnclearError(f"which of the arrays {others} holds the labels? Set {LABEL_OPTION} to its name, or none")
