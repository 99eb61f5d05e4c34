"""Picture files, in any format that Pillow opens."""

import io
import mimetypes
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache

import numpy as np
from PIL import ExifTags, Image, ImageOps

from scratchnet.data import limits
from scratchnet.data.image_set import ImageSet
from scratchnet.data.ink import prepare_digit
from scratchnet.data.sources import Source, blaming, open_bytes, readable
from scratchnet.data.values import PICTURES_OPTION, SHAPE_OPTION, Shape, as_pixels
from scratchnet.names import name_array
from scratchnet.pixels import Preparation, background_clash, backgrounds

DIGIT_SHAPE = (28, 28, 1)
COMMON_SIDE = 64  # at most, for photos that have no one size

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}  # by number of channels


@dataclass(frozen=True)
class Pictures:
    """A set of pictures that have been found, and not yet opened."""

    source: Source
    files: Sequence[Source]
    ids: np.ndarray
    labels: np.ndarray | None = None
    groups: np.ndarray | None = None

    def shape(self, given: Shape | None, kind: str | None, largest_side: float = np.inf) -> Shape:
        """(H, W, C) for them all. Unless given, it is the size that they share, and colour if any has colour."""
        if given and len(given) == 3:
            return given
        if kind == "digits":
            return (*(given or DIGIT_SHAPE[:2]), 1)
        shapes = np.array([_stored_shape(file) for file in self.files])
        sizes, size = shapes[:, :2], np.median(shapes[:, :2], axis=0)
        if (sizes != size).any() or size.max() > largest_side:
            size = np.ceil(size * min(1, COMMON_SIDE / size.max()))
        return (*(given or map(int, size)), int(shapes[:, 2].max()))

    def read(self, shape: Shape, preparation: Preparation) -> ImageSet:
        with blaming(self.source):
            if shape[2] not in _MODES:
                raise ValueError(f"a picture has 1, 3 or 4 channels, but {SHAPE_OPTION} asks for {shape[2]}")
            unit = f"values for all the pictures; give a smaller {SHAPE_OPTION}"
            limits.check_limit(len(self.files) * int(np.prod(shape)), limits.MAX_BYTES, unit)
        images = []
        for file in self.files:
            with _opened(file) as picture:
                images.append(_prepared(picture, shape, preparation))
        files = name_array([readable(str(file)) for file in self.files])
        return ImageSet(np.stack(images), self.labels, self.ids, self.groups, files)


def is_picture(file: Source) -> bool:
    """By its content, unless its name promises a picture: a damaged one must not pass for a note."""
    if (mimetypes.guess_type(f"a{file.suffix}")[0] or "").startswith("image/"):
        return True
    with blaming(file), file.open("rb") as stream, warnings.catch_warnings(action="ignore"):
        try:
            return bool(Image.open(stream, formats=_formats()))
        except Image.DecompressionBombError:
            return True
        except (OSError, ValueError):
            return False


def read_picture(file: Source | io.BytesIO, channels: int) -> Image.Image:
    """Upright, with a byte for each channel."""
    with _opened(file) as picture:
        ImageOps.exif_transpose(picture, in_place=True)
        picture = _in_byte_range(picture)
        return (picture if channels == 4 else _opaque(picture)).convert(_MODES[channels])


@cache
def _formats() -> list[str]:
    """Not PostScript, which Pillow hands to another program to run, nor those that it can name but not decode."""
    Image.init()
    return [name for name in Image.ID if name not in ("EPS", "BUFR", "GRIB", "HDF5", "MPEG", "WMF")]


@contextmanager
def _opened(file: Source | io.BytesIO) -> Iterator[Image.Image]:
    with nullcontext(file) if isinstance(file, io.BytesIO) else open_bytes(file) as stream, warnings.catch_warnings():
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # our own limit is lower
        try:
            picture = Image.open(stream, formats=_formats())
            limits.check_limit(picture.width * picture.height, limits.MAX_PICTURE_PIXELS, "pixels")
            if picture.format == "TIFF" and getattr(picture, "is_animated", False):
                warnings.warn(f"{file}: only its first page is read", stacklevel=2)
            yield picture
        except Image.UnidentifiedImageError as error:
            raise ValueError("it is not a picture that Pillow can open; convert it or move it away") from error
        except (OSError, SyntaxError, Image.DecompressionBombError) as error:
            raise ValueError(f"the picture cannot be decoded ({error})") from error


def _stored_shape(file: Source) -> Shape:
    with _opened(file) as picture:
        exif = Image.Image.getexif(picture)  # PNG's own method would decode the whole file
        is_turned = exif.get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        return *(picture.size if is_turned else picture.size[::-1]), 1 if Image.getmodebase(picture.mode) == "L" else 3


def _prepared(picture: Image.Image, shape: Shape, preparation: Preparation) -> np.ndarray:
    """(H, W, C). Nothing but its arguments decides the result."""
    ImageOps.exif_transpose(picture, in_place=True)
    picture, (height, width, channels) = _in_byte_range(picture), shape
    if preparation.pictures == "digits":
        values = prepare_digit(picture, height, width, preparation.extent)
        values = 255 - values if (preparation.background or 0) > 0.5 else values
    else:
        if picture.mode != "F":
            picture = picture.convert("RGBA") if channels == 4 else _opaque(picture).convert(_MODES[channels])
        values = np.asarray(picture.resize((width, height))).clip(0, 255)
        if clash := background_clash(backgrounds(np.atleast_3d(values)[None])[0] / 255, preparation.background):
            raise ValueError(
                f"it has {clash}. Invert it, or set {PICTURES_OPTION}: "
                "to digits if it is one mark to crop and centre, or to photos to take it as it is"
            )
    if (preparation.black, preparation.white) != (0, 255):
        values = preparation.black + values * ((preparation.white - preparation.black) / 255)
    return as_pixels(np.broadcast_to(np.atleast_3d(values), shape))


def _in_byte_range(picture: Image.Image) -> Image.Image:
    """Deeper pictures become floats from 0 to 255, where Pillow's own conversion would clip them."""
    if picture.mode[0] not in "IF":
        return picture
    values, white = np.asarray(picture, np.float64), 1 if picture.mode == "F" else 65535
    if not 0 <= values.min() <= values.max() <= white:
        raise ValueError(f"its values are not within 0 to {white}, so white is unknown; save it with 8 or 16 bits")
    return Image.fromarray((values * 255 / white).astype(np.float32))


def _opaque(picture: Image.Image) -> Image.Image:
    """Laid on white, or on black if all that it shows is nearly white."""
    if not picture.has_transparency_data:
        return picture
    rgba = picture.convert("RGBA")
    values = np.asarray(rgba)
    shown = values[values[..., 3] > values[..., 3].max() // 2, :3]
    backdrop = "black" if shown.size and shown.min() > 200 else "white"
    return Image.alpha_composite(Image.new("RGBA", rgba.size, backdrop), rgba)
