"""Reading images for a trained model: pictures are made to look like its training images, and tables must already."""

from collections.abc import Sequence
from dataclasses import replace

from scratchnet.data.image_set import ImageSet, joined
from scratchnet.data.layouts import Table, found_sets
from scratchnet.data.pictures import Pictures
from scratchnet.data.reading import read_part
from scratchnet.data.values import Shape, WrongShapeError
from scratchnet.files import StrPath
from scratchnet.pixels import PixelStyle, check_pixels, image_shape, preparation


def read_for_model(
    paths: Sequence[StrPath],
    input_shape: Shape,
    style: PixelStyle | None,
    *,
    label_column: str | None = None,
) -> ImageSet:
    """All the files' images as one set, shaped like a model's input. `style` is its `pixel_style`.

    Of a file or folder with several sets it reads the training set, as `read_images` does.
    """
    sets = []
    for path in paths:
        with found_sets(path, label_column) as (_, found):
            sets.append(read_like(found["train"], input_shape, style, label_column))
    return as_one_set(paths, sets)


def as_one_set(paths: Sequence[StrPath], sets: Sequence[ImageSet]) -> ImageSet:
    unnamed = [path for path, found in zip(paths, sets, strict=True) if found.ids is None]
    if 0 < len(unnamed) < len(paths):
        raise ValueError(f"{unnamed[0]} has no ids, but the other inputs have. Give it in a command of its own.")
    return joined(sets)


def read_like(
    found: Table | Pictures,
    input_shape: Shape,
    style: PixelStyle | None,
    label_column: str | None,
    part: str = "train",
    group_column: str | None = None,
) -> ImageSet:
    """One set, to match training images of this shape and style."""
    shape = image_shape(tuple((style or {}).get("shape", input_shape)))
    if isinstance(found, Pictures) and len(input_shape) == 1 and shape[0] == 1:
        raise ValueError(
            f"{found.source}: the model takes rows of {input_shape[0]} values, which are not square grey images. "
            'Set model.pixel_style["shape"] = (height, width, channels), and save the model again'
        )
    try:
        images = read_part(found, part, shape, preparation(style), label_column, group_column)
    except WrongShapeError as error:
        error.add_note("Here the training images set the shape, so these must have theirs.")
        raise
    if isinstance(found, Table):
        check_pixels(images.images, style, found.source)
    return replace(images, images=images.images.reshape(len(images.images), *input_shape))
