"""Reading images from a file or folder of any supported kind."""

from dataclasses import replace
from functools import partial

import numpy as np

from scratchnet.config import one_of
from scratchnet.data.array_files import read_array_file
from scratchnet.data.idx import IDX_NAME
from scratchnet.data.image_set import ImageSet
from scratchnet.data.layouts import TABLE_NAME, Table, found_sets
from scratchnet.data.npz import read_npz
from scratchnet.data.pictures import Pictures
from scratchnet.data.pixel_csv import read_pixel_csv
from scratchnet.data.sources import open_bytes
from scratchnet.data.values import SHAPE_OPTION, LabelUnclearError, Shape
from scratchnet.files import StrPath
from scratchnet.pixels import PICTURE_KINDS, Preparation


def read_images(
    path: StrPath, *, shape: Shape | None = None, label_column: str | None = None, pictures: str = "photos"
) -> ImageSet:
    """Read a pixel CSV, IDX file, .npy, .npz, picture or folder of pictures. Of several sets, it is the training set.

    `shape` is (H, W) or (H, W, C), for images that are not square and grey. `label_column` is a column's name,
    "first", "last" or "none", for a file that does not show where its labels are. `pictures` is "photos" to keep them
    whole, or "digits" to crop and centre them. For a trained model, use `read_for_model`.
    """
    shape, preparation = checked_shape(shape), Preparation(one_of("pictures", pictures, PICTURE_KINDS))
    with found_sets(path, label_column) as (_, sets):
        train = sets["train"]
        shape = train.shape(shape, pictures) if isinstance(train, Pictures) else shape
        return read_set(train, shape, preparation, label_column)


def checked_shape(shape: Shape | None) -> Shape | None:
    if shape is None:
        return None
    if np.shape(shape) not in ((2,), (3,)) or not all(isinstance(n, int | np.integer) and n > 0 for n in shape):
        raise ValueError(f"{SHAPE_OPTION} must be (height, width) or (height, width, channels), not {shape!r}")
    if len(shape) == 3 and shape[0] in (1, 3, 4) and shape[2] > max(3, shape[0]):
        raise ValueError(
            f"{SHAPE_OPTION} has its channels last, but {shape!r} seems to have them first. "
            "If the file holds one colour after another, name its columns r0, r1, ..., g0, ..., b0, ..."
        )
    return tuple(map(int, shape))


def read_part(
    found: Table | Pictures,
    part: str,
    shape: Shape,
    preparation: Preparation | None,
    label_column: str | None,
    group_column: str | None = None,
) -> ImageSet:
    """One of several sets. Most test sets have no labels, so `label_column` applies only to one that asks for it."""
    read = partial(read_set, found, shape, preparation, group_column=group_column)
    if part != "test":
        return read(label_column)
    try:
        test = read(None)
    except LabelUnclearError:
        test = read(label_column)
    is_one_folder = isinstance(found, Pictures) and test.labels is not None and len(set(test.labels)) == 1
    return replace(test, labels=None) if is_one_folder else test  # test/unknown/, as Keras's readers need


def read_set(
    found: Table | Pictures,
    shape: Shape | None,
    preparation: Preparation | None,
    label_column: str | None,
    group_column: str | None = None,
) -> ImageSet:
    """Tables are read as they are stored. Pictures need the whole `shape` and a `preparation`."""
    source = found.source
    if isinstance(found, Pictures):
        if shape is None or preparation is None:
            raise ValueError(
                f"{source}: it is not known how pictures must be prepared to match the training images. Set, for "
                'example, model.pixel_style = {"pictures": "digits", "range": (0, 1)} and save the model again: '
                '"pictures" is "digits" or "photos", and "range" has the values for black and white'
            )
        images = found.read(shape, preparation)
    elif ".npy" in source.name.lower() or (IDX_NAME.search(source.name) and not TABLE_NAME.search(source.name)):
        images = read_array_file(source, shape)
    else:
        with open_bytes(source) as stream:
            if source.suffix.lower() == ".npz":
                images = read_npz(stream, found.part, shape, label_column, group_column)
            else:
                images = read_pixel_csv(stream, shape, label_column, group_column)
    return replace(images, labels=None) if label_column == "none" else images
