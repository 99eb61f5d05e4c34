"""PNG and JPEG files: pictures of one digit to predict, or a folder of pictures for each class."""

import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from PIL import Image, ImageOps

from scratchnet.data import limits
from scratchnet.data.image_set import ImageSet
from scratchnet.data.ink import prepare_digit
from scratchnet.data.sources import Source, blaming, entries, open_bytes
from scratchnet.data.values import SHAPE_OPTION, Shape, as_labels, as_pixels

Decode = Callable[[Image.Image, bool], np.ndarray]  # a picture, and whether it is in a class folder -> (H, W, C)

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}  # by number of channels


def is_picture(source: Source) -> bool:
    return source.suffix.lower() in (".png", ".jpg", ".jpeg") and source.is_file()


def read_digit_pictures(files: list[Source], shape: Shape | None, decode: Decode | None) -> ImageSet:
    """Each picture prepared as the training images were, with its file name as the id."""
    digits = []
    for file in files:
        picture = _open_picture(file)
        with blaming(file):
            digits.append(decode(picture, False) if decode else digit_pixels(picture, shape))
    return ImageSet(np.stack(digits), ids=np.array([file.name for file in files]))


def read_class_folders(folders: list[Source], shape: Shape | None, decode: Decode | None) -> ImageSet:
    """Pictures as they are stored, unless `shape` asks for another size, with their folders' names as labels."""
    files = [(folder, file) for folder in folders for file in _class_files(folder)]
    images: list[np.ndarray] = []
    for _, file in files:
        picture = _open_picture(file)
        with blaming(file):
            images.append(decode(picture, True) if decode else stored_pixels(picture, shape))
            limits.check_limit(len(files) * images[0].nbytes, limits.MAX_BYTES, "bytes for all the pictures")
            if images[-1].shape != images[0].shape:
                raise ValueError(
                    f"it has shape {images[-1].shape}, but {files[0][1]} has {images[0].shape}; "
                    f"give {SHAPE_OPTION} with height, width and channels to convert them all"
                )
    labels = as_labels(pd.Series([folder.name for folder, _ in files]), lambda row: str(files[row][0]))
    return ImageSet(np.stack(images), labels, ids=np.array([f"{folder.name}/{file.name}" for folder, file in files]))


def pictures_in(folder: Source) -> list[Source]:
    """The pictures in a folder. Notes and the like are passed over, but a picture never is."""
    found = entries(folder)
    for entry in found:
        if entry.suffix.lower() in (".bmp", ".gif", ".tif", ".tiff", ".webp", ".heic", ".pgm", ".ppm"):
            raise ValueError(f"{entry}: only PNG and JPEG pictures can be read; convert it or move it away")
    return [entry for entry in found if is_picture(entry)]


def _class_files(folder: Source) -> list[Source]:
    files = pictures_in(folder)
    if not files or any(entry.is_dir() for entry in entries(folder)):
        raise ValueError(f"{folder}: expected the PNG or JPEG pictures of one class here, and no further folders")
    return files


def _open_picture(file: Source) -> Image.Image:
    with open_bytes(file) as stream, warnings.catch_warnings():
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # our own limit is lower
        try:
            picture: Image.Image = Image.open(stream, formats=("PNG", "JPEG"))
            limits.check_limit(picture.width * picture.height, limits.MAX_PICTURE_PIXELS, "pixels")
            picture.load()
            ImageOps.exif_transpose(picture, in_place=True)
        except Image.UnidentifiedImageError as error:
            raise ValueError("it is not a PNG or JPEG picture") from error
        except (OSError, SyntaxError, Image.DecompressionBombError) as error:
            raise ValueError(f"the picture cannot be decoded ({error})") from error
    return picture


def digit_pixels(picture: Image.Image, shape: Shape | None) -> np.ndarray:
    """(H, W, C): cropped to the ink and centred."""
    height, width, channels = (*(shape or (28, 28)), 1)[:3]
    return prepare_digit(picture, height, width)[..., None].repeat(channels, axis=-1)


def stored_pixels(picture: Image.Image, shape: Shape | None) -> np.ndarray:
    """(H, W, C)."""
    is_grey = Image.getmodebase(picture.mode) == "L"
    stored_channels = 4 if picture.has_transparency_data else 1 if is_grey else 3
    channels = shape[2] if shape and len(shape) == 3 else stored_channels
    if channels not in _MODES:
        raise ValueError(f"a picture has 1, 3 or 4 channels, but {SHAPE_OPTION} asks for {channels}")
    is_16_bit = picture.mode.startswith("I")  # converting it to 8 bits would clip it
    picture = picture.convert("F") if is_16_bit else picture.convert("RGBA").convert(_MODES[channels])
    if shape:
        picture = picture.resize((shape[1], shape[0]))
    return as_pixels(np.broadcast_to(np.atleast_3d(np.asarray(picture)), (picture.height, picture.width, channels)))
