"""What a model's training images looked like, and so how a picture is prepared for it."""

import math
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypedDict

import numpy as np

Shape = tuple[int, ...]

SAMPLE_VALUES = 1 << 18
SAMPLE_BORDERS = 2000
PICTURE_KINDS = ("digits", "photos")
DIGIT_EXTENT = 20 / 28  # as in MNIST
FAINT = 0.25  # of the strongest ink; less is the grain of the paper
OPPOSITE = 0.7  # between two backgrounds, from 0 for black to 1 for white


class PixelStyle(TypedDict, total=False):
    # Measured on the training images:
    darkest: float
    brightest: float
    usual_range: list[float] | None  # what stands for black and white, if the values show it
    background: float | None  # from 0 for black to 1 for white, if they are grey and share a plain one
    extent: float  # of the ink's long side, as a share of the image's
    centred: bool  # whether they are as MNIST's: strokes of one size and strength, in the middle of an empty border
    # Chosen, which overrides those:
    pictures: str  # "digits" to crop and centre, or "photos" to keep whole
    range: list[float]  # what stands for black and white
    shape: list[int]  # (H, W, C), for a model that takes flat rows


@dataclass(frozen=True)
class Preparation:
    """All that turns a picture into a model's input."""

    pictures: str = "photos"
    black: float = 0
    white: float = 255
    background: float | None = None  # that digits are given, and that a grey photo must not contradict
    extent: float = DIGIT_EXTENT

    def __str__(self) -> str:
        how = "single digits, cropped and centred" if self.pictures == "digits" else "photos, kept whole"
        return f"{how}, with black as {self.black:g} and white as {self.white:g}"


def preparation(style: PixelStyle | None) -> Preparation | None:
    """What was chosen, and otherwise what was measured. None if the two together do not tell."""
    check_style(style)
    style = style or {}
    kind = style.get("pictures") or ("centred" in style and ("digits" if style["centred"] else "photos"))
    ends = style.get("range") or style.get("usual_range")
    if not kind or not ends:
        return None
    return Preparation(kind, ends[0], ends[1], _binding_background(style), style.get("extent", DIGIT_EXTENT))


def _binding_background(style: PixelStyle) -> float | None:
    """What the user calls photos may have any."""
    return None if style.get("pictures") == "photos" else style.get("background")


def check_style(style: Any) -> None:
    def is_sound(key: str, value: Any) -> bool:
        if key == "pictures":
            return value in PICTURE_KINDS
        if value is None:
            return key in ("usual_range", "background")
        shapes = {"range": [(2,)], "usual_range": [(2,)], "shape": [(2,), (3,)]}.get(key, [()])
        return key in PixelStyle.__annotations__ and np.shape(value) in shapes and np.array(value).dtype.kind in "biuf"

    if style is not None and not (isinstance(style, dict) and all(is_sound(*item) for item in style.items())):
        example = '{"pictures": "digits" or "photos", "range": (0, 255), "shape": (28, 28, 1)}'
        raise ValueError(f"pixel_style must be a dict such as {example}; got {style!r:.200}.")


def shared_style(styles: Sequence[PixelStyle | None]) -> PixelStyle | None:
    """That of an ensemble's members. None if a member's is unknown."""
    known = [each for each in map(preparation, styles) if each]
    for first, other in pairwise(known):
        gap = max(abs(first.black - other.black), abs(first.white - other.white)) / abs(first.white - first.black)
        is_opposite = other.background is not None and background_clash(other.background, first.background)
        if first.pictures != other.pictures or gap > 0.1 or is_opposite:
            raise ValueError(
                f"The ensemble's members take different input: {first}; and {other}"
                f"{', on the opposite background' * bool(is_opposite)}. Their pixel_style must agree."
            )
    return deepcopy(styles[0]) if len(known) in (0, len(styles)) else None


def image_shape(sample_shape: Shape) -> Shape:
    """(H, W, C) of one sample. A flat row is a square grey image if it can be, and otherwise one line of pixels."""
    if len(sample_shape) > 1:
        return (*sample_shape, 1)[: max(3, len(sample_shape))]
    side = math.isqrt(sample_shape[0])
    return (side, side, 1) if side**2 == sample_shape[0] else (1, sample_shape[0], 1)


def brightest(images: np.ndarray) -> float:
    """What to divide by for pixels within ±1."""
    return max(abs(float(images.max())), abs(float(images.min()))) or 1


def pixel_style(images: np.ndarray) -> PixelStyle:
    """Measured on evenly spaced rows. Empty for arrays that are not images, or are blank."""
    if not 2 <= images.ndim <= 4 or images.size == 0:
        return {}
    images = images.reshape(-1, *image_shape(images.shape[1:]))
    count = min(len(images), max(32, SAMPLE_VALUES // images[0].size))
    sample = images[np.linspace(0, len(images) - 1, count).astype(int)]
    low, high = float(sample.min()), float(sample.max())
    if not 0 < high - low < np.inf:
        return {}
    ends = _usual_range(low, high)
    style: PixelStyle = {"darkest": low, "brightest": high, "usual_range": ends, "background": None, "centred": False}
    if min(images.shape[1:3]) < 3:
        return style
    black, white = ends or (low, high)
    shades = (backgrounds(images) - black) / (white - black)
    background = float(np.median(shades))
    if np.mean(np.abs(shades - background) < 0.1) < 0.9:
        return style
    scaled = (sample.astype(np.float32) - black) / (white - black)
    grey = scaled.mean(axis=-1)  # (N, H, W)
    if images.shape[-1] > 1 and np.mean(np.abs(scaled - grey[..., None]) > 0.02) > 0.001:
        return style
    style["extent"], style["centred"] = _ink_layout(np.abs(grey - background))
    if style["centred"]:  # paper and ink reach both ends
        style["usual_range"], style["background"] = [low, high], round((float(np.median(sample)) - low) / (high - low))
    elif np.abs(shades - background).max() < OPPOSITE:
        style["background"] = background
    return style


def backgrounds(images: np.ndarray) -> np.ndarray:
    """The median of the border, for each of some evenly spaced images."""
    some = images[:: math.ceil(len(images) / SAMPLE_BORDERS)]
    return np.median(_borders(some).mean(axis=-1, dtype=np.float32), axis=1)


def _borders(images: np.ndarray) -> np.ndarray:
    return np.concatenate([images[:, 0], images[:, -1], images[:, :, 0], images[:, :, -1]], axis=1)


def _usual_range(low: float, high: float) -> list[float] | None:
    """A photo need not reach black or white, so its range is known only where it is a common one."""
    if low < 0:
        ends = ([-0.5, 0.5], [-1.0, 1.0], [-128.0, 128.0])
        return next((end for end in ends if 0.8 * end[1] < min(-low, high) and max(-low, high) <= end[1]), None)
    if high in (15, 16):  # as in scikit-learn's digits
        return [0, high]
    return next(([0, top] for least, top in ((0, 1.0), (16, 255), (2**14, 65535)) if least < high <= top), None)


def _ink_layout(ink: np.ndarray) -> tuple[float, bool]:
    """The usual extent of (N, H, W) ink, and whether cropping and centring it would change next to nothing."""
    marked, offsets, extents = ink > FAINT, [], []
    for axis in (1, 2):
        mass, hit = ink.sum(axis=axis), marked.max(axis=axis)  # (N, side)
        position = (np.arange(mass.shape[1]) + 0.5) / mass.shape[1] - 0.5
        offsets.append(np.abs(mass @ position) / (mass.sum(axis=1) + 1e-9))
        extents.append(1 - (hit.argmax(axis=1) + hit[:, ::-1].argmax(axis=1)) / hit.shape[1])
    extent, strength = np.maximum(*extents), ink.max(axis=(1, 2))
    usual = float(np.median(extent))
    alike = (np.maximum(*offsets) < 0.1) & (np.abs(extent / usual - 1) < 0.2) & (strength > 0.7 * strength.max())
    are_strokes = np.median(marked.mean(axis=(1, 2)) / extent**2) < 0.45
    are_framed = np.mean(_borders(ink) > 0.1) < 0.02 and strength.min() > FAINT
    return usual, bool(are_framed and are_strokes and alike.mean() > 0.9)


def remeasured(style: PixelStyle | None, images: np.ndarray) -> PixelStyle | None:
    """The style of new training images, with the choices that were made for the old ones."""
    choices: Any = {key: value for key, value in (style or {}).items() if key in ("pictures", "range", "shape")}
    return pixel_style(images) | choices or None


def check_pixels(images: np.ndarray, trained: PixelStyle | None, source: object) -> None:
    """Refuse a table or array that a model trained on `trained` would misread without any sign of it."""
    found = pixel_style(images)
    if not found or not trained or "brightest" not in trained:
        return
    low, high, background = trained["darkest"], trained["brightest"], _binding_background(trained)
    span = high - low
    too_wide = found["brightest"] > low + 4 * span or found["darkest"] < low - span / 2
    if background is None:  # photos may be dark, or all of one shade
        too_narrow = brightest(images) <= 1 and high > 10
    else:
        too_narrow = found["brightest"] < low + span / 10 or found["darkest"] >= 0 > low + span / 10
    if too_wide or too_narrow:
        raise ValueError(
            f"{source} has pixel values from {found['darkest']:g} to {found['brightest']:g}, but the training images "
            f"go from {low:g} to {high:g}. Rescale its pixels to that range."
        )
    if background is None:
        return
    black, white = trained.get("usual_range") or (low, high)
    if clash := background_clash((float(np.median(backgrounds(images))) - black) / (white - black), background):
        raise ValueError(f"{source} has {clash}. Invert its pixels: {black + white:g} minus each value.")


def background_clash(found: float, trained: float | None) -> str | None:
    if trained is None or abs(found - trained) <= OPPOSITE:
        return None
    kinds = ("dark ink on a light background", "light ink on a dark background")
    return "{}, but the training images have {}".format(*(kinds if found > trained else kinds[::-1]))
