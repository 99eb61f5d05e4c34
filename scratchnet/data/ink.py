"""Making a photo or drawing of one digit look like a training image."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from scratchnet.data.values import PICTURES_OPTION
from scratchnet.pixels import FAINT

WORKING_SIDE = 1024
PAPER_SIDE = 64  # light changes slowly, so a coarse grid holds it
PLAIN = 0.06  # of the strongest ink; paper that varies less needs no model of the light
SPECK = 0.03  # of all the ink; a separate mark with less is dirt


def prepare_digit(picture: Image.Image, height: int, width: int, extent: float) -> np.ndarray:
    """(height, width) uint8: white ink on black, cropped, scaled to `extent` of the side, and centred by mass."""
    ink = _ink(_grey(picture))
    ink = ink[_extent(ink.sum(axis=1))]
    ink = ink[:, _extent(ink.sum(axis=0))]
    scale = extent * min(height / ink.shape[0], width / ink.shape[1])
    digit = _resize(ink, ink.shape[0] * scale, ink.shape[1] * scale, Image.Resampling.HAMMING)

    top, left = _centred_start(digit.sum(axis=1), height), _centred_start(digit.sum(axis=0), width)
    image = np.zeros((height, width), np.uint8)
    image[top : top + digit.shape[0], left : left + digit.shape[1]] = np.rint(digit * (255 / digit.max()))
    return image


def _grey(picture: Image.Image) -> np.ndarray:
    scale = min(1, WORKING_SIDE / max(picture.size))
    size = (picture.height * scale, picture.width * scale)
    if not picture.has_transparency_data:
        return _resize(np.asarray(picture.convert("F")), *size)
    rgba = picture.convert("RGBA")
    grey, opacity = np.asarray(rgba.convert("F")), np.asarray(rgba.getchannel("A")) / np.float32(255)
    shown = np.median(grey[opacity >= opacity.max()])
    is_bare_ink = opacity.mean() < 0.5  # otherwise what shows is mostly paper
    backdrop = (255 if shown < 128 else 0) if is_bare_ink else shown
    return _resize(grey * opacity + backdrop * (1 - opacity), *size)


def _lighting(grey: np.ndarray) -> np.ndarray:
    """The quadratic surface that fits the picture's border, which is mostly bare paper."""
    y, x = np.meshgrid(*(np.linspace(-1, 1, side, dtype=np.float32) for side in grey.shape), indexing="ij")
    terms = np.stack([np.ones_like(x), x, y, x * x, x * y, y * y], axis=-1)  # (H, W, 6)
    inputs, targets = _border(terms), _border(grey)
    weights = np.ones_like(targets)
    for _ in range(30):  # reweighting leads to the least absolute error, which ink on the border hardly moves
        fit = np.linalg.lstsq(inputs * weights[:, None], targets * weights)[0]
        weights = (np.abs(inputs @ fit - targets) + 1) ** -0.5
    return terms @ fit


def _border(values: np.ndarray) -> np.ndarray:
    return np.concatenate([values[0], values[-1], values[:, 0], values[:, -1]])


def _ink(grey: np.ndarray) -> np.ndarray:
    """How far each pixel stands out from the paper around it, 0 to 1."""
    shade = np.median(border := _border(grey))
    ink = np.abs(grey - shade)
    is_plain = max(np.abs(border - shade).max(), np.median(ink)) <= PLAIN * ink.max()
    if not is_plain:
        # Light ink is dark ink in the negative, and evening out the light helps with dark corners but not with
        # shadows. A wrong guess leaves slopes or strokes in the paper, and ink along the border.
        evened = grey - _lighting(grey)
        guesses = [(side, _paper(side)) for side in (grey, -grey, evened, -evened)]
        side, paper = min(guesses, key=lambda guess: _misfit(*guess))
        ink = paper - side
    grain = np.quantile(np.abs(np.diff(ink.ravel(), prepend=0)), 0.25)
    if ink.max() < max(10, 15 * grain):
        raise ValueError(f"the picture is blank, with no digit to crop. To keep it, set {PICTURES_OPTION} to photos")
    ink /= ink.max()
    return np.where(ink < FAINT, 0, ink)


def _paper(grey: np.ndarray) -> np.ndarray:
    """The picture with its dark strokes painted over: a running maximum, then a running minimum."""
    scale = PAPER_SIDE / max(grey.shape)
    paper = _resize(grey, grey.shape[0] * scale, grey.shape[1] * scale)
    reach = PAPER_SIDE // 6  # covers strokes up to a third of the picture wide
    for extreme in (np.max, np.min):
        paper = np.pad(paper, reach, mode="edge")
        for axis in (0, 1):
            paper = extreme(sliding_window_view(paper, 2 * reach + 1, axis=axis), axis=-1)
    return _resize(paper, *grey.shape)


def _misfit(grey: np.ndarray, paper: np.ndarray) -> float:
    roughness = sum(np.abs(np.diff(paper, axis=axis)).sum() for axis in (0, 1))
    return float(roughness + np.abs(_border(paper - grey)).sum())


def _extent(mass: np.ndarray) -> slice:
    """From the first mark to the last along one axis, leaving out specks."""
    inked = np.flatnonzero(mass)
    marks = np.split(inked, np.flatnonzero(np.diff(inked) > len(mass) // 20 + 1) + 1)
    kept = [mark for mark in marks if mass[mark].sum() >= SPECK * mass.sum()]
    return slice(kept[0][0], kept[-1][-1] + 1)


def _centred_start(mass: np.ndarray, side: int) -> int:
    """Where to start so that the centre of mass is at side / 2, as far as the digit then fits."""
    centre = np.average(np.arange(len(mass)), weights=mass)
    return int(np.clip(round(side / 2 - centre), 0, side - len(mass)))


def _resize(
    values: np.ndarray, height: float, width: float, method: Image.Resampling = Image.Resampling.BILINEAR
) -> np.ndarray:
    size = (max(1, round(width)), max(1, round(height)))
    return np.asarray(Image.fromarray(values.astype(np.float32)).resize(size, method))
