"""What a model's training images looked like, so that images of another kind are converted or refused."""

from typing import TypedDict

import numpy as np

SAMPLE_VALUES = 1 << 19


class PixelStyle(TypedDict):
    brightest: float
    background: float  # the usual border value, from 0 for black to 1 for the brightest
    centred: bool  # whether they were prepared as MNIST's are: ink in the middle, within an empty border


def brightest(images: np.ndarray) -> float:
    """What to divide by for pixels within ±1."""
    return max(abs(float(images.max())), abs(float(images.min()))) or 1


def pixel_style(images: np.ndarray) -> PixelStyle | None:
    """Measured on evenly spaced rows. None for arrays that are not images, or are blank."""
    if images.ndim != 4 or images.size == 0:
        return None
    sample = images[:: min(1 + images.size // SAMPLE_VALUES, len(images))].astype(np.float32)
    largest = float(sample.max())
    if not 0 < largest < np.inf:
        return None
    grey = sample.mean(axis=-1) / largest
    border = np.concatenate([grey[:, 0], grey[:, -1], grey[:, :, 0], grey[:, :, -1]], axis=1)
    background = float(np.median(border))
    ink = np.abs(grey - background)
    offsets = []  # of each image's centre of mass from the middle, as a fraction of the side
    for profile in (ink.sum(axis=2), ink.sum(axis=1)):
        position = (np.arange(profile.shape[1]) + 0.5) / profile.shape[1] - 0.5
        offsets.append(np.abs((profile * position).sum(axis=1)) / (profile.sum(axis=1) + 1e-9))
    centred = np.mean(np.abs(border - background) > 0.1) < 0.02 and np.median(np.maximum(*offsets)) < 0.06
    return {"brightest": largest, "background": background, "centred": bool(centred)}


def check_pixels(images: np.ndarray, trained: PixelStyle | None, source: object) -> None:
    """Refuse images that a model trained on `trained` would misread without any sign of it."""
    found = pixel_style(images)
    if trained is None or found is None:
        return
    if not 1 / 10 < found["brightest"] / trained["brightest"] < 4:
        raise ValueError(
            f"{source} has pixel values up to {found['brightest']:g}, but the training images go up to "
            f"{trained['brightest']:g}. Rescale its pixels to that range."
        )
    if _opposite(found, trained):
        kinds = ("dark ink on a light background", "light ink on a dark background")
        here, there = kinds if found["background"] > trained["background"] else kinds[::-1]
        raise ValueError(
            f"{source} has {here}, but the training images have {there}. "
            f"Invert its pixels: {trained['brightest']:g} minus each value."
        )


def restyled(picture: np.ndarray, trained: PixelStyle | None) -> np.ndarray:
    """A decoded (H, W, C) picture, in the range and polarity of the training images."""
    found = pixel_style(picture[None])
    if trained is None or found is None:
        return picture
    white = 255 if found["brightest"] <= 255 else 65535
    values = white - picture.astype(np.float32) if _opposite(found, trained) else picture.astype(np.float32)
    return values if white / 2 < trained["brightest"] <= white else values * (trained["brightest"] / white)


def _opposite(found: PixelStyle, trained: PixelStyle) -> bool:
    return abs(found["background"] - trained["background"]) > 0.7
