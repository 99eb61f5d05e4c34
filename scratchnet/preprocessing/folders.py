"""Pictures and folders of them, under Keras's names."""

import io
import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageOps

from scratchnet.config import number, one_of, only_defaults, pair
from scratchnet.data.pictures import is_picture, read_picture
from scratchnet.data.sources import entries
from scratchnet.files import StrPath
from scratchnet.preprocessing.batches import Dataset, planner
from scratchnet.utils import seed_or_next, to_categorical

CHANNELS = {"grayscale": 1, "rgb": 3, "rgba": 4}
INTERPOLATIONS = ("nearest", "bilinear", "bicubic", "lanczos", "box", "hamming")
KEPT_BYTES = 2**30  # of one set's decoded pictures; a larger set is decoded at every pass


def load_img(
    path: StrPath | io.BytesIO,
    color_mode: str = "rgb",
    target_size: Sequence[int] | None = None,
    interpolation: str = "nearest",
    keep_aspect_ratio: bool = False,
) -> Image.Image:
    """An upright Pillow image. It is stretched to `target_size` (height, width), or cropped to keep its proportions."""
    channels = CHANNELS[one_of("color_mode", color_mode, list(CHANNELS))]
    method = Image.Resampling[one_of("interpolation", interpolation, INTERPOLATIONS).upper()]
    picture = read_picture(path if isinstance(path, io.BytesIO) else Path(path).expanduser(), channels)
    size = picture.size if target_size is None else pair("target_size", tuple(target_size[:2]))[::-1]
    return ImageOps.fit(picture, size, method) if keep_aspect_ratio else picture.resize(size, method)


def img_to_array(img: Image.Image | ArrayLike, data_format: str | None = None, dtype: Any = None) -> np.ndarray:
    """(H, W, C), float32 by default."""
    one_of("data_format", data_format, (None, "channels_last"))
    return np.atleast_3d(np.array(img, dtype or np.float32))


def array_to_img(x: ArrayLike, data_format: str | None = None, scale: bool = True) -> Image.Image:
    """(H, W, C) -> a Pillow image. With `scale`, its values are stretched from black to white."""
    x = img_to_array(x, data_format)
    x = (x - x.min()) / (np.ptp(x) or 1) * 255 if scale else x
    return Image.fromarray((x[..., 0] if x.shape[-1] == 1 else x).clip(0, 255).astype(np.uint8))


def image_dataset_from_directory(
    directory: StrPath,
    labels: str | Sequence[int] | None = "inferred",
    label_mode: str | None = "int",
    class_names: Sequence[str] | None = None,
    color_mode: str = "rgb",
    batch_size: int = 32,
    image_size: Sequence[int] = (256, 256),
    shuffle: bool = True,
    seed: int | None = None,
    validation_split: float | None = None,
    subset: str | None = None,
    interpolation: str = "bilinear",
    *,
    crop_to_aspect_ratio: bool = False,
    data_format: str | None = None,
    verbose: bool = True,
    **others: Any,
) -> Any:
    """Batches (images from 0 to 255, labels) from a folder for each class, with `class_names` and `file_paths`.

    `subset` is "training", "validation" or "both", and holds out the same files as Keras does for that `seed`.
    """
    only_defaults("image_dataset_from_directory", others, follow_links=False, pad_to_aspect_ratio=False, format="tf")
    one_of("data_format", data_format, (None, "channels_last"))
    one_of("subset", subset, ("training", "validation", "both") if validation_split else (None,))
    if validation_split and shuffle and seed is None:
        raise ValueError("Pass a seed with validation_split, or the two subsets would overlap.")
    if isinstance(labels, str):
        one_of("labels", labels, ("inferred",))
        files, classes, names = class_folders(directory, class_names)
    else:
        files = pictures_under(Path(directory).expanduser())
        classes = np.zeros(len(files), int) if labels is None else np.asarray(labels)
        names, label_mode = list(map(str, np.unique(classes))), None if labels is None else label_mode
        if not files or len(classes) != len(files):
            raise ValueError(f"{directory} has {len(files)} pictures, for {len(classes)} labels.")
    y = targets(classes, len(names), one_of("label_mode", label_mode, ("int", "binary", "categorical", None)))
    y = y[:, None] if y is not None and label_mode == "binary" else y
    seed = seed_or_next(seed)
    order = np.random.RandomState(seed % 2**32).permutation(len(files)) if shuffle else np.arange(len(files))
    cut = len(files) - int(number("validation_split", validation_split or 0, below=1) * len(files))

    def dataset(rows: np.ndarray) -> Dataset:
        if not len(rows):
            raise ValueError(f"validation_split={validation_split} holds out none of {len(files)} pictures.")
        read = reader(own := [files[row] for row in rows], color_mode, image_size, interpolation, crop_to_aspect_ratio)

        def load(some: np.ndarray) -> Any:
            return read(some) if y is None else (read(some), y[rows[some]])

        made = Dataset(planner(load, len(rows), batch_size, shuffle, seed))
        made.class_names, made.file_paths = names, list(map(str, own))
        return made

    if verbose:
        print(f"Found {len(files)} files belonging to {len(names)} classes.")
    if subset == "both":
        return [dataset(order[:cut]), dataset(order[cut:])]
    return dataset(order[cut:] if subset == "validation" else order[:cut])


def class_folders(directory: StrPath, names: Sequence[str] | None) -> tuple[list[Path], np.ndarray, list[str]]:
    """The pictures, the class number of each, and the classes' names."""
    folder = Path(directory).expanduser()
    names = [entry.name for entry in entries(folder) if entry.is_dir()] if names is None else list(names)
    found = [pictures_under(folder / name) for name in names]
    if not any(found):
        raise ValueError(f"{folder}: expected a folder of pictures for each class, but found no such pictures.")
    return [file for files in found for file in files], np.repeat(range(len(names)), list(map(len, found))), names


def pictures_under(folder: Path) -> list[Path]:
    """Its own first, and then those of the folders in it. Links to folders are left, since they may lead back up."""
    inside = [folder / entry.name for entry in entries(folder)]
    deeper = [file for entry in inside if entry.is_dir() and not entry.is_symlink() for file in pictures_under(entry)]
    return [entry for entry in inside if entry.is_file() and is_picture(entry)] + deeper


def targets(classes: np.ndarray, count: int, mode: str | None) -> np.ndarray | None:
    if mode == "binary" and count > 2:
        raise ValueError(f'Binary labels need two classes, but there are {count}. Ask for "categorical" ones.')
    if mode == "categorical":
        return to_categorical(classes, count)
    return None if mode is None else classes.astype(np.float32 if mode == "binary" else np.int32)


def reader(files: list[Path], color_mode: str, size: Sequence[int], *resizing: Any) -> Callable[[Any], np.ndarray]:
    """A function from row numbers to float32 images."""
    values = len(files) * math.prod(size) * CHANNELS[one_of("color_mode", color_mode, list(CHANNELS))]

    @lru_cache(maxsize=None if values < KEPT_BYTES else 0)
    def read(row: int) -> np.ndarray:
        return img_to_array(load_img(files[row], color_mode, size, *resizing), dtype=np.uint8)

    return lambda rows: np.array([read(row) for row in rows.tolist()], np.float32)
