"""Reading images for a trained model: pictures are made to look like its training images, and tables must already."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from scratchnet.data.image_set import ImageSet
from scratchnet.data.pictures import digit_pixels, stored_pixels
from scratchnet.data.reading import read_source
from scratchnet.data.values import SHAPE_OPTION, Shape
from scratchnet.files import StrPath
from scratchnet.pixels import PixelStyle, check_pixels, restyled


def read_for_model(
    paths: Sequence[StrPath], input_shape: Shape, style: PixelStyle | None, *, label_column: str | None = None
) -> ImageSet:
    """All the files' images as one set, shaped like a model's input. `style` is its `pixel_style`."""
    side = math.isqrt(input_shape[0])
    shape = input_shape if len(input_shape) > 1 else (side, side) if side**2 == input_shape[0] else (1, *input_shape)
    sets = [_read(path, shape, style, label_column) for path in paths]
    unnamed = [path for path, found in zip(paths, sets, strict=True) if found.ids is None]
    if 0 < len(unnamed) < len(paths):
        raise ValueError(f"{unnamed[0]} has no ids, but the other inputs have. Give it in a command of its own.")
    images = np.concatenate([found.images for found in sets]).reshape(-1, *input_shape)
    return ImageSet(images, _joined([found.labels for found in sets]), _joined([found.ids for found in sets]))


def _read(path: StrPath, shape: Shape, style: PixelStyle | None, label_column: str | None) -> ImageSet:
    converted = False

    def decode(picture: Image.Image, in_class_folder: bool) -> np.ndarray:
        nonlocal converted
        converted = True
        is_data_set = in_class_folder and (picture.height, picture.width) == shape[:2]
        prepare = (style is None or style["centred"]) and not is_data_set
        return restyled((digit_pixels if prepare else stored_pixels)(picture, shape), style)

    try:
        found = read_source(Path(path).expanduser(), shape, label_column, decode)
    except ValueError as error:
        if SHAPE_OPTION in str(error):
            error.add_note("Here the model sets the shape, so the images must have that of its training images.")
        raise
    if not converted:
        check_pixels(found.images, style, path)
    return found


def _joined(columns: list[np.ndarray | None]) -> np.ndarray | None:
    present = [column for column in columns if column is not None]
    return np.concatenate(present) if len(present) == len(columns) else None
