"""Draws the pictures of the guide and the README into docs/images."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

import scratchnet as sn
from scratchnet.analysis.drawing import BLUE, RED, new_figure
from scratchnet.backend import Window, solo_step
from scratchnet.layers import conv


def finite_differences() -> Figure:
    figure, nudges, points = new_figure(3, 6), np.logspace(-10, 0, 60), np.linspace(0.5, 1.5, 101)
    axes = figure.subplots()
    for dtype, colour in ((np.float32, RED), (np.float64, BLUE)):
        x, h = points.astype(dtype), nudges.astype(dtype)[:, None]
        errors = np.abs((np.exp(np.add(x, h)) - np.exp(np.subtract(x, h))) / np.add(h, h) / np.exp(points) - 1)
        axes.loglog(nudges, errors.mean(axis=1), color=colour, label=dtype.__name__)
    axes.set(xlabel="nudge h", ylabel="relative error", title="Central differences of exp(x)")
    axes.legend(frameon=False)
    return figure


def im2col() -> Figure:
    figure, image = new_figure(2.8, 6), np.arange(1, 10).reshape(3, 3)
    patches = conv.im2col(image[:, :, None, None], Window.over((3, 3), (2, 2), (1, 1), "valid"), solo_step(1))
    marks = {"image": [(0, 0, 2, 2), (1, 1, 2, 2)], "patches: a row for each window": [(0, 0, 4, 1), (0, 3, 4, 1)]}
    for axes, values, (title, boxes) in zip(figure.subplots(1, 2), (image, patches), marks.items(), strict=True):
        axes.imshow(values, cmap="Greys", vmin=0, vmax=25)
        for (row, column), value in np.ndenumerate(values):
            axes.text(column, row, f"{value:.0f}", ha="center", va="center", size=14)
        for (left, top, width, height), colour in zip(boxes, (RED, BLUE), strict=True):
            axes.add_patch(Rectangle((left - 0.45, top - 0.45), width - 0.1, height - 0.1, fill=False, ec=colour, lw=3))
        axes.set(title=title, xticks=[], yticks=[])
    return figure


def schedules() -> Figure:
    figure, steps, kinds = new_figure(3, 6), range(1000), sn.optimizers.schedules
    axes, cosine = figure.subplots(), kinds.CosineDecay(0, 900, warmup_target=0.01, warmup_steps=100)
    axes.plot([0.004 * 0.55 ** ((step > 400) + (step > 700)) for step in steps], color="grey", label="on plateau")
    axes.plot(list(map(cosine, steps)), color=BLUE, label="CosineDecay")
    axes.plot(list(map(kinds.OneCycle(0.01, 1000), steps)), color=RED, label="OneCycle")
    axes.set(xlabel="step", ylabel="learning rate")
    axes.legend(frameon=False)
    return figure


def shap() -> Figure:
    """Of generated digits: the real images have no licence that would let the project ship them."""
    sn.utils.set_random_seed(0)
    digits, recipe = sn.data.generated_digits(4000), sn.recipes.get("quick")
    model = recipe.model(rows=len(digits.images))
    model.fit(digits.images, digits.labels, recipe.batch_size, recipe.epochs, verbose=0)
    images = digits.images[[np.argmax(digits.labels == digit) for digit in (0, 3, 5, 9)]]
    return sn.analysis.plot_shap(images, sn.analysis.shap_values(model, images, digits.images[-100:], logits=True))


if __name__ == "__main__":
    for draw in (finite_differences, im2col, schedules, shap):
        draw().savefig(Path(__file__).parent / f"images/{draw.__name__}.png", dpi=100, bbox_inches="tight")
