"""What the figures share: their size, their text, and laying pictures out in a grid."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

WIDTH = 9  # inches
CELL = 0.72  # inches, at most, for one picture
LONGEST_LABEL = 18
RED, BLUE = "#b2182b", "#2166ac"


class _NotebookFigure(Figure):
    """Jupyter shows a plain Figure only once pyplot has been used."""

    def _repr_png_(self) -> bytes:
        self.savefig(picture := io.BytesIO(), format="png", bbox_inches="tight")
        return picture.getvalue()


def new_figure(height: float, width: float = WIDTH) -> Figure:
    return _NotebookFigure((width, height), layout="constrained")


def label(name: object) -> str:
    """A user's name as plain text of a length that fits. matplotlib would read $...$ as maths."""
    text = "".join(character if character.isprintable() else " " for character in str(name))
    return (text if len(text) <= LONGEST_LABEL else text[: LONGEST_LABEL - 1] + "…").replace("$", r"\$")


def visible(images: np.ndarray) -> np.ndarray:
    """(..., H, W, C) in any range -> (..., H, W, 3) from 0 to 1."""
    values = images[..., :3] if images.shape[-1] in (3, 4) else images.mean(axis=-1, keepdims=True).repeat(3, axis=-1)
    darkest = min(float(values.min(initial=0)), 0)
    return (values.astype(np.float32) - darkest) / max(float(values.max(initial=0)) - darkest, 1e-30)


def red_and_blue(values: np.ndarray, limit: float | np.ndarray) -> np.ndarray:
    """(..., H, W) -> (..., H, W, 3): red above zero and blue below, at their deepest from ±limit on."""
    return colormaps["RdBu_r"](0.5 + values / (2 * np.maximum(limit, 1e-30)))[..., :3]


def in_rows(items: Sequence | np.ndarray, columns: int) -> list:
    return [items[start : start + columns] for start in range(0, len(items), columns)]


def picture_grid(
    rows: Sequence[Sequence[np.ndarray] | np.ndarray],
    title: str,
    *,
    row_names: Sequence[object] = (),
    column_names: Sequence[object] = (),
    captions: Sequence[Sequence[tuple[object, str]]] = (),
    xlabel: str = "",
    ylabel: str = "",
) -> Figure:
    """Rows of equally large RGB pictures, as one image. A caption is (text, colour) and goes under its picture."""
    height, width = next((row[0].shape[:2] for row in rows if len(row)), (28, 28))
    zoom = -(-24 // min(height, width))
    height, width = height * zoom, width * zoom
    columns = max(1, *map(len, rows))
    gap = max(zoom, width // 12)  # at least one of the pictures' own pixels
    across, down = width + gap, height + (width // 2 if captions else gap)
    sheet = np.ones((len(rows) * down, columns * across, 3), np.float32)
    for r, row in enumerate(rows):
        for c, picture in enumerate(row):
            sheet[r * down :, c * across :][:height, :width] = picture.repeat(zoom, axis=0).repeat(zoom, axis=1)
    inches = min(CELL * columns, WIDTH - 2) / sheet.shape[1]
    figure = new_figure(min(inches * len(sheet), 30) + 1.2, max(inches * sheet.shape[1] + 2, 7))
    axes = figure.subplots()
    axes.imshow(sheet.clip(0, 1), interpolation="none")
    axes.set(xlabel=xlabel, ylabel=ylabel, frame_on=False)
    figure.suptitle(title)
    names = [label(name) for name in column_names]
    slant: dict[str, Any] = {"rotation": 40, "ha": "right"} if any(len(name) > 8 for name in names) else {}
    axes.set_xticks(np.arange(len(names)) * across + width / 2, names, **slant)
    axes.set_yticks(np.arange(len(row_names)) * down + height / 2, map(label, row_names))
    axes.tick_params(length=0)
    for r, row_captions in enumerate(captions):
        for c, (caption, colour) in enumerate(row_captions):
            text = label(str(caption) if len(str(caption)) <= 9 else str(caption)[:8] + "…")
            axes.text(c * across + width / 2, r * down + height + 1, text, color=colour, ha="center", va="top", size=9)
    return figure
