"""Keras's ImageDataGenerator. Inside a model, `layers.RandomAffine` does the same, and on a GPU too."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scratchnet.backend import Array, Shape, Step
from scratchnet.config import number, one_of, only_defaults, two
from scratchnet.engine import Batch, Examples, jobs
from scratchnet.files import StrPath
from scratchnet.layers.resampling import Points, Resampling, affine_points
from scratchnet.models import Sequential
from scratchnet.preprocessing.batches import Flow
from scratchnet.preprocessing.folders import array_to_img, class_folders, img_to_array, load_img, reader, targets
from scratchnet.utils import seed_or_next

__all__ = ["ImageDataGenerator", "array_to_img", "img_to_array", "load_img"]

NOT_SAVING = {"save_to_dir": None, "save_prefix": "", "save_format": "png"}


@dataclass(kw_only=True, eq=False)
class ImageDataGenerator:
    """Makes batches in which each image is distorted at random, and then scaled.

    Rotation and shear are ± degrees. A shift below 1 is ± that fraction of the side, and otherwise pixels.
    `zoom_range` is z for factors from 1 ± z, or (lowest, highest); a factor above 1 shrinks the content.
    """

    featurewise_center: bool = False
    samplewise_center: bool = False
    featurewise_std_normalization: bool = False
    samplewise_std_normalization: bool = False
    zca_whitening: bool = False
    zca_epsilon: float = 1e-6
    rotation_range: float = 0
    width_shift_range: float = 0.0
    height_shift_range: float = 0.0
    brightness_range: Sequence[float] | None = None
    shear_range: float = 0.0
    zoom_range: float | Sequence[float] = 0.0
    channel_shift_range: float = 0.0
    fill_mode: str = "nearest"
    cval: float = 0.0
    horizontal_flip: bool = False
    vertical_flip: bool = False
    rescale: float | None = None
    preprocessing_function: Callable[[np.ndarray], ArrayLike] | None = None
    data_format: str | None = None
    validation_split: float = 0.0
    interpolation_order: int = 1
    dtype: str | None = None

    def __post_init__(self) -> None:
        fixed = {"zca_whitening": False, "data_format": "channels_last", "interpolation_order": 1, "dtype": "float32"}
        given = {name: getattr(self, name) for name in fixed if getattr(self, name) is not None}
        only_defaults("ImageDataGenerator", given, **fixed)
        number("validation_split", self.validation_split or 0, below=1)
        _Distortion(self, seed=0)  # which checks the ranges
        self.mean: np.ndarray | None = None
        self.std: np.ndarray | None = None

    def fit(self, x: ArrayLike, augment: bool = False, rounds: int = 1, seed: int | None = None) -> None:
        """Measure each channel's mean and deviation, which only the featurewise options need."""
        if self.featurewise_center or self.featurewise_std_normalization:
            only_defaults("fit", {"augment": augment}, augment=False)
            x, scale = _images(x), self.rescale or 1
            self.mean, self.std = (each((0, 1, 2), np.float64) * scale for each in (x.mean, x.std))

    def flow(
        self,
        x: ArrayLike,
        y: ArrayLike | None = None,
        batch_size: int = 32,
        shuffle: bool = True,
        *,
        seed: int | None = None,
        ignore_class_split: bool = False,
        subset: str | None = None,
        **others: Any,
    ) -> Flow:
        """Batches of images (N, H, W, C) and their labels. `subset` "validation" is the first rows, as in Keras."""
        only_defaults("flow", others, sample_weight=None, **NOT_SAVING)
        images, labels = _images(x), None if y is None else np.asarray(y)
        if labels is not None and len(labels) != len(images):
            raise ValueError(f"x and y need the same number of rows; got {len(images)} and {len(labels)}.")
        rows = self._subset(np.arange(len(images)), subset)
        is_checked = subset and not ignore_class_split
        if is_checked and labels is not None and labels.dtype.kind in "iu" and len(np.setdiff1d(labels, labels[rows])):
            raise ValueError(f"The {subset} subset lacks some classes. If the rows are sorted, shuffle them first.")
        flow = self._flow(lambda some: images[some].astype(np.float32), labels, rows, batch_size, shuffle, seed)
        part = slice(rows[0], rows[-1] + 1)
        vars(flow).update(x=images[part], y=None if labels is None else labels[part])
        return flow

    def flow_from_directory(
        self,
        directory: StrPath,
        target_size: Sequence[int] = (256, 256),
        color_mode: str = "rgb",
        classes: Sequence[str] | None = None,
        class_mode: str | None = "categorical",
        batch_size: int = 32,
        shuffle: bool = True,
        seed: int | None = None,
        *,
        subset: str | None = None,
        interpolation: str = "nearest",
        keep_aspect_ratio: bool = False,
        **others: Any,
    ) -> Flow:
        """Batches from a folder for each class. The flow has `class_indices`, `classes` and `filenames`."""
        only_defaults("flow_from_directory", others, follow_links=False, **NOT_SAVING)
        files, labels, names = class_folders(directory, classes)
        y = targets(labels, len(names), one_of("class_mode", class_mode, ("categorical", "binary", "sparse", None)))
        rows = np.concatenate([self._subset(np.flatnonzero(labels == each), subset) for each in range(len(names))])
        read = reader(files, color_mode, target_size, interpolation, keep_aspect_ratio)
        flow, root = self._flow(read, y, rows, batch_size, shuffle, seed), Path(directory).expanduser()
        vars(flow).update(classes=labels[rows], labels=labels[rows], num_classes=len(names))
        vars(flow).update(class_indices={name: place for place, name in enumerate(names)})
        vars(flow).update(filenames=[str(files[row].relative_to(root)) for row in rows])
        print(f"Found {len(rows)} images belonging to {len(names)} classes.")
        return flow

    def _subset(self, rows: np.ndarray, subset: str | None) -> np.ndarray:
        if one_of("subset", subset, (None, "training", "validation")) and not self.validation_split:
            raise ValueError("subset needs ImageDataGenerator(validation_split=...).")
        cut = int(len(rows) * self.validation_split) if subset else 0
        return rows[:cut] if subset == "validation" else rows[cut:]

    def _flow(self, read: Callable, y: Any, rows: np.ndarray, size: int, shuffle: bool, seed: int | None) -> Flow:
        if not len(rows):
            raise ValueError("There are no images to make batches of. Is validation_split too small?")
        distortion = _Distortion(self, seed := seed_or_next(seed))
        model, counter, random = Sequential([distortion]), itertools.count(), np.random.default_rng([seed, 1])
        fill = float(self.cval) if self.fill_mode == "constant" else 0  # the layer fills with 0

        def load(some: np.ndarray) -> Any:
            x = read(rows[some])
            if distortion.acts:
                model.checked_inputs(x)  # which builds it
                with model.engine() as engine:
                    x = engine.run(_Distort(), Batch(Examples(x - fill)), next(counter))[0] + fill
            x = self._standardized(self._recoloured(x, random))
            return x if y is None else (x, y[rows[some]])

        return Flow(load, len(rows), size, shuffle, seed)

    def _recoloured(self, x: np.ndarray, random: np.random.Generator) -> np.ndarray:
        each, within = (len(x), 1, 1, 1), (1, 2, 3)
        if shift := self.channel_shift_range:
            ends = x.min(within, keepdims=True), x.max(within, keepdims=True)
            x[...] = (x + random.uniform(-shift, shift, each)).clip(*ends)
        if self.brightness_range is not None:
            x[...] = np.minimum(x * random.uniform(*two("brightness_range", self.brightness_range), each), 255)
        return x

    def _standardized(self, x: np.ndarray) -> np.ndarray:
        if self.preprocessing_function:
            x = np.array([self.preprocessing_function(image) for image in x], np.float32)
        if self.rescale:
            x *= self.rescale
        if self.samplewise_center or self.samplewise_std_normalization:
            x -= x.mean((1, 2, 3), keepdims=True)
        if self.samplewise_std_normalization:
            x /= x.std((1, 2, 3), keepdims=True) + 1e-6
        if self.featurewise_center or self.featurewise_std_normalization:
            if self.mean is None or self.std is None:
                raise ValueError("The featurewise options need the data's statistics. Call generator.fit(x) first.")
            x -= self.mean
            x /= self.std + 1e-6 if self.featurewise_std_normalization else 1
        return x


class _Distortion(Resampling):
    """A generator's ranges as a layer, so that the engine can run them."""

    def __init__(self, ranges: ImageDataGenerator, seed: int) -> None:
        super().__init__(ranges.fill_mode)
        self.seed, self.flips, zoom = seed, (ranges.vertical_flip, ranges.horizontal_flip), ranges.zoom_range
        self.angles = [math.radians(number(name, getattr(ranges, name))) for name in ("rotation_range", "shear_range")]
        self.shifts = [number(name, getattr(ranges, name)) for name in ("height_shift_range", "width_shift_range")]
        self.whole = [isinstance(each, Integral) for each in (ranges.height_shift_range, ranges.width_shift_range)]
        ends = zoom if isinstance(zoom, Sequence) else (1 - number("zoom_range", zoom), 1 + zoom)
        self.zoom = [number("zoom_range's factors", end) for end in two("zoom_range", ends)]
        self.acts = any([*self.flips, *self.angles, *self.shifts]) or self.zoom != [1, 1]

    def source_points(self, shape: Shape, step: Step) -> Points:
        xp, (low, high) = step.xp, self.zoom
        turn, slant, *draws = (2 * step.uniform(self.seed, (shape[2], 8)) - 1).T

        def along(axis: int, move: Array, zoom: Array, flip: Array) -> tuple[Array, Array]:
            move, zoom = move * self.shifts[axis], low + (high - low) * (zoom + 1) / 2
            move = xp.sign(move) * xp.floor(abs(move)) if self.whole[axis] else move
            zoom = zoom * xp.sign(flip) if self.flips[axis] else zoom
            return move if self.shifts[axis] < 1 else move / shape[axis], zoom

        shift, zoom = zip(along(0, *draws[:3]), along(1, *draws[3:]), strict=True)
        return affine_points(shape, turn * self.angles[0], slant * self.angles[1], shift, zoom, step)


@dataclass(frozen=True)
class _Distort(jobs.Predict):
    training = True  # so that each batch has its own random numbers


def _images(x: ArrayLike) -> np.ndarray:
    if (x := np.asarray(x)).ndim != 4:
        raise ValueError(f"Expected images (N, height, width, channels); got {x.shape}. For grey, pass x[..., None].")
    return x
