"""NumPy archives of images, labels and ids."""

import tokenize
import zipfile
from typing import IO

import numpy as np

from scratchnet.data.image_set import ImageSet
from scratchnet.data.sources import check_archive
from scratchnet.data.values import LABEL_OPTION, Shape, as_ids, as_images, as_labels, one_per_image

IMAGE_NAMES = ("images", "x", "x_train", "train_images", "x_test", "test_images", "data", "arr_0")
LABEL_NAMES = ("labels", "y", "y_train", "train_labels", "y_test", "test_labels", "target", "arr_1")  # in step


def read_npz(stream: IO[bytes], shape: Shape | None, label_column: str | None, group_column: str | None) -> ImageSet:
    with zipfile.ZipFile(stream) as archive:
        check_archive(archive)
        members = {name.lower().removesuffix(".npy"): name for name in archive.namelist()}

        def load(name: str) -> np.ndarray:
            with archive.open(members[name]) as member:
                try:
                    return np.lib.format.read_array(member, allow_pickle=False)
                except (MemoryError, tokenize.TokenError) as error:
                    raise ValueError(f"the array {name!r} is damaged or too large ({error})") from error

        image_name = next((name for name in IMAGE_NAMES if name in members), None)
        if image_name is None:
            raise ValueError(f"expected an array called one of {IMAGE_NAMES}, but found {list(members)}")
        images = as_images(load(image_name), shape)

        labels = ids = groups = None
        if group_column and (group_name := group_column.lower()) in members:
            groups = as_ids(one_per_image(load(group_name), len(images), "group"), lambda row: f"group {row + 1}")
        if label_name := _label_name(list(members), image_name, label_column):
            labels = as_labels(one_per_image(load(label_name), len(images), "label"), lambda row: f"label {row + 1}")
        if id_name := next((name for name in ("ids", "id") if name in members), None):
            ids = as_ids(one_per_image(load(id_name), len(images), "id"), lambda row: f"id {row + 1}")
    return ImageSet(images, labels, ids, groups)


def _label_name(names: list[str], image_name: str, label_column: str | None) -> str | None:
    others = [name for name in names if name not in (*IMAGE_NAMES, "ids", "id")]
    if label_column == "none" or not (others or label_column):
        return None
    usual = (LABEL_NAMES[IMAGE_NAMES.index(image_name)], "labels", "label", "y")
    for name in [label_column.lower()] if label_column else usual:
        if name in others:
            return name
    raise ValueError(f"which of the arrays {others} holds the labels? Set {LABEL_OPTION} to its name, or to none")
