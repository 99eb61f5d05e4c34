"""Figures of numbers."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axis import Axis
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from scratchnet.analysis.drawing import BLUE, RED, label, new_figure
from scratchnet.analysis.metrics import class_counts, comparable, confusion_matrix

MOST_TICKS = 30
MOST_ANNOTATED_CLASSES = 16
MOST_DRAWN_CLASSES = 200


def plot_class_counts(labels: ArrayLike) -> Figure:
    """A bar for each class in the (N,) labels."""
    counts, figure = class_counts(labels), new_figure(3)
    axes = figure.subplots()
    if len(counts) <= MOST_DRAWN_CLASSES:
        axes.bar(range(len(counts)), counts, color=BLUE)
    else:
        axes.stairs(counts, np.arange(len(counts) + 1) - 0.5, fill=True, color=BLUE)
    axes.set(title="Images in each class", xlabel="class", ylabel="images")
    _name_classes(axes.xaxis, list(counts.index))
    return figure


def plot_group_accuracy(by_group: pd.DataFrame) -> Figure:
    """From `group_accuracy`."""
    figure = new_figure(3.2)
    axes = figure.subplots()
    axes.plot(by_group["accuracy"].to_numpy(), "o", color=BLUE)
    axes.set(title="Accuracy on each held-out group", xlabel="group", ylabel="accuracy")
    axes.grid(axis="y", alpha=0.3)
    _name_classes(axes.xaxis, list(by_group.index))
    return figure


def plot_confusion_matrix(labels: ArrayLike, predicted: ArrayLike, title: str = "Confusion matrix") -> Figure:
    """Counts of (N,) true labels against (N,) predicted ones. Of very many classes, those with most mistakes."""
    labels, predicted = comparable(labels, predicted)
    names, classes = np.unique(np.concatenate([labels, predicted]), return_inverse=True)
    if len(names) > MOST_DRAWN_CLASSES:
        mistakes = np.bincount(classes, weights=np.tile(labels != predicted, 2))
        is_drawn = np.isin(classes, np.argsort(-mistakes, kind="stable")[: MOST_DRAWN_CLASSES - 1])
        labels, predicted = np.where(is_drawn, names.astype(str).astype(object)[classes], "(others)").reshape(2, -1)
    matrix, figure = confusion_matrix(labels, predicted), new_figure(5.6, width=7)
    counts, axes = matrix.to_numpy(), figure.subplots()
    shade = PowerNorm(0.4, 0, counts.max())  # so that small counts off the diagonal show
    figure.colorbar(axes.imshow(counts, cmap="Blues", norm=shade, interpolation="none"), label="images")
    axes.set(title=title, xlabel="predicted class", ylabel="true class")
    for axis in (axes.xaxis, axes.yaxis):
        _name_classes(axis, list(matrix.index))
    if len(counts) <= MOST_ANNOTATED_CLASSES:
        for row, column in np.argwhere(counts):
            colour = "white" if counts[row, column] > counts.max() / 3 else "black"
            axes.text(column, row, counts[row, column], color=colour, ha="center", va="center", size=8)
    return figure


def plot_history(history: Mapping[str, Sequence[float]] | pd.DataFrame) -> Figure:
    """Learning curves from `fit(...).history` or history.csv. Folds are thin lines and their mean is thick."""
    table = pd.DataFrame(history)
    table = table.assign(fold=table.get("fold", 1), epoch=table.get("epoch", table.index + 1))
    scores = [name for name in table.columns if name == "loss" or (name.endswith("accuracy") and name[:4] != "val_")]
    mean, figure = table.groupby("epoch").mean(), new_figure(3.8)
    dropped = table.groupby("fold")["learning_rate"].diff() < 0 if "learning_rate" in table else table["epoch"] < 0
    if dropped.mean() > 0.5:
        dropped &= False  # a smooth schedule, with no moments to mark
    for axes, score in zip(figure.subplots(1, len(scores), squeeze=False)[0], scores, strict=True):
        for column, name, colour in ((score, "training", BLUE), (f"val_{score}", "validation", RED)):
            if column in table:
                for _, fold in table.groupby("fold"):
                    axes.plot(fold["epoch"], fold[column], color=colour, alpha=0.3, linewidth=0.8)
                axes.plot(mean.index, mean[column], ".-", color=colour, label=name)
        for count, epoch in enumerate(table["epoch"][dropped].unique()):
            axes.axvline(epoch - 0.5, color="grey", linestyle=":", label=None if count else "learning rate drops")
        axes.set(xlabel="epoch", ylabel=score, yscale="log" if score == "loss" else "linear")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.legend(frameon=False)
    figure.suptitle("Learning curves")
    return figure


def _name_classes(axis: Axis, names: Sequence[object]) -> None:
    places = range(0, len(names), -(-len(names) // MOST_TICKS))
    texts = [label(names[place]) for place in places]
    crowded = axis is axis.axes.xaxis and len(texts) * max(map(len, texts)) > 45
    axis.set_ticks(places, texts, rotation=90 if crowded else 0)
