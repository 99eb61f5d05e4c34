"""The types and shapes that pixels, labels and ids take, whichever format they come from."""

import math
import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from scratchnet.data import limits
from scratchnet.names import name_array
from scratchnet.pixels import image_shape

Shape = tuple[int, ...]
Place = Callable[[int], str]  # says where a row is in its file, for messages

SHAPE_OPTION = "shape= (--shape)"
LABEL_OPTION = "label_column= (--label-column)"
PICTURES_OPTION = "pictures= (--pictures)"

_MISSING = ("na", "n/a", "#n/a", "nan", "null", "none", "?", "-")


class LabelUnclearError(ValueError):
    """The file does not show which column holds the labels."""


class WrongShapeError(ValueError):
    """The images do not have the shape that was asked for."""


def is_pixel(values: np.ndarray) -> np.ndarray:
    """False for NaN, for infinity and for what float32 would turn into it."""
    return np.abs(values) <= np.finfo(np.float32).max


def as_pixels(values: np.ndarray) -> np.ndarray:
    """uint8 where that holds every value exactly, otherwise float32."""
    if values.min() >= 0 and values.max() <= 255:
        small = values.astype(np.uint8, order="C")
        if values.dtype.kind != "f" or np.array_equal(small, values):
            return small
    return values.astype(np.float32, order="C")


def as_images(array: np.ndarray, shape: Shape | None) -> np.ndarray:
    """(N, H, W, C) from (N, H * W * C), (N, H, W) or (N, H, W, C)."""
    if array.ndim not in (2, 3, 4) or array.size == 0 or array.dtype.kind not in "buif":
        raise ValueError(f"expected images, but found an array of {array.dtype} with shape {array.shape}")
    if array.dtype.kind == "f" and not (valid := is_pixel(array)).all():
        raise ValueError(f"image {np.argwhere(~valid)[0, 0] + 1} has a pixel that is not a finite number")
    if array.ndim == 2:
        stored = flat_shape(array.shape[1], shape)
    else:
        stored = (*array.shape[1:], 1)[:3]
        if shape is None and stored[2] > 4:
            raise ValueError(f"images of shape {stored} seem to have channels first; save them as (N, H, W, C)")
        if shape is not None and stored[: len(shape)] != shape:
            raise WrongShapeError(f"expected images of shape {shape}, but they have shape {stored}")
    return as_pixels(array).reshape(-1, *stored)


def fits(pixel_count: int, shape: Shape | None) -> bool:
    if shape is None:
        return image_shape((pixel_count,))[0] > 1
    return pixel_count == math.prod(shape)


def flat_shape(pixel_count: int, shape: Shape | None) -> Shape:
    """(H, W, C) of an image that is stored as one row."""
    if not fits(pixel_count, shape):
        wanted = f"the {math.prod(shape)} of shape {shape}" if shape else "a square image"
        raise WrongShapeError(
            f"a row has {pixel_count} pixel columns, which is not {wanted}; "
            f"look for a missing or extra column, or give the right {SHAPE_OPTION}"
        )
    return image_shape(shape or (pixel_count,))


def as_numbers(cells: pd.Series) -> np.ndarray:
    """Cells as float64, with a decimal point or comma; NaN for a cell that is no number."""
    codes, distinct = pd.factorize(cells.astype(str).to_numpy(object), use_na_sentinel=False)  # cells repeat a lot
    text = pd.Series([str(cell).strip().replace(",", ".") for cell in distinct], dtype=object)
    return pd.to_numeric(text, errors="coerce").to_numpy(np.float64)[codes]


def as_labels(cells: pd.Series, place: Place) -> np.ndarray:
    """int64 if all are whole numbers, otherwise words."""
    text = _as_text(cells, place)
    numbers = as_numbers(cells)
    is_word = np.isnan(numbers)
    is_word[is_word] = [word.lower() not in _MISSING for word in text[is_word]]
    # Digits and letters can be classes side by side, but a rare word among numbers is a slip.
    if is_word.mean() > (0.25 if is_word.sum() == 1 else 0.01):
        return text
    is_whole = (np.abs(numbers) < 2**53) & (numbers == np.round(numbers))
    if not is_whole.all():
        row = int(np.argmin(is_whole))
        raise ValueError(f"{place(row)}: expected a whole number as the label, but found {str(text[row])!r}")
    has_leading_zeros = any(re.fullmatch(r"0\d+", label) for label in set(text.tolist()))
    return text if has_leading_zeros else numbers.astype(np.int64)


def as_ids(cells: pd.Series, place: Place) -> np.ndarray:
    """int64 if that would be written back the same, otherwise text such as "007"."""
    text = _as_text(cells, place)
    return text.astype(np.int64) if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", id_) for id_ in text) else text


def _as_text(cells: pd.Series, place: Place) -> np.ndarray:
    text = [str(cell).strip() for cell in cells.tolist()]
    for row, cell in enumerate(text):
        if not 0 < len(cell) <= limits.MAX_TEXT_LENGTH:
            problem = f"is over the limit of {limits.MAX_TEXT_LENGTH} characters" if cell else "is empty"
            raise ValueError(f"{place(row)}: the cell {problem}")
    return name_array(text)


def is_one_hot(array: np.ndarray) -> bool:
    is_table = array.ndim == 2 and array.shape[1] > 1 and array.dtype.kind in "buif"
    return is_table and bool(np.isin(array, (0, 1)).all() and (array.sum(axis=1) == 1).all())


def labels_of_array(array: np.ndarray, count: int) -> np.ndarray:
    """From one label for each image, or a one-hot row."""
    cells = one_per_image(array.argmax(axis=1) if is_one_hot(array) else array, count, "label")
    return as_labels(cells, lambda row: f"label {row + 1}")


def one_per_image(array: np.ndarray, count: int, what: str) -> pd.Series:
    """An array of labels or ids as a column of cells."""
    if array.shape not in ((count,), (count, 1)):
        raise ValueError(f"expected one {what} for each of {count} images, but found shape {array.shape}")
    return pd.Series((array.astype(str) if array.dtype.kind == "S" else array).ravel().tolist())
