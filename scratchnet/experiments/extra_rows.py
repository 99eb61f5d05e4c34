"""Rows that are only ever trained on: those of --also, and test rows that a model has labelled."""

from dataclasses import replace

import numpy as np

from scratchnet.data import ImageSet
from scratchnet.data.competition import labelled
from scratchnet.data.for_model import read_like
from scratchnet.data.layouts import found_sets
from scratchnet.experiments.rows import Rows, fingerprints
from scratchnet.pixels import PixelStyle
from scratchnet.recipes import Recipe, cosine
from scratchnet.settings import Settings

CONFIDENCE = 0.6  # above which a test row keeps its predicted label; with label smoothing, few hard rows reach 0.9
PSEUDO_EPOCHS = 0.12  # as a share of the run's
PSEUDO_RATE = 0.2  # the peak, as a share of the recipe's
PSEUDO_ROWS = 0.25  # beside the training rows, which is reached by repeating them
MOST_REPEATS = 3


def read_also(settings: Settings, train: ImageSet, style: PixelStyle) -> list[tuple[Rows, np.ndarray | None]]:
    """The rows of each path, prepared and numbered like the training set's, and their groups if they have any."""
    numbers = {str(name): number for number, name in enumerate(np.unique(np.asarray(train.labels)))}
    found_rows = []
    for path in settings.also:
        with found_sets(path, settings.label_column, settings.group_column) as (source, sets):
            like = train.images.shape[1:], style, settings.label_column
            found = labelled(read_like(sets["train"], *like, group_column=settings.group_column), source)
        labels = list(map(str, np.asarray(found.labels)))
        if unknown := sorted(set(labels) - set(numbers)):
            raise ValueError(f"{path} has the class {unknown[0]}, which the training set lacks.")
        classes = np.array([numbers[label] for label in labels])
        found_rows.append((Rows(found.images, classes, fingerprints(found.images)), found.groups))
    return found_rows


def confident_rows(images: np.ndarray, probabilities: np.ndarray) -> Rows:
    return Rows(images, probabilities.argmax(axis=1), fingerprints(images)).take(probabilities.max(axis=1) > CONFIDENCE)


def repeats(pseudo_rows: int, training_rows: int) -> int:
    return min(max(round(PSEUDO_ROWS * training_rows / pseudo_rows), 1), MOST_REPEATS)


def pseudo_label_recipe(recipe: Recipe, epochs_done: int) -> Recipe:
    """A short, gentle cycle for a network that is already trained."""
    epochs = max(1, round(PSEUDO_EPOCHS * epochs_done))
    return replace(recipe, epochs=epochs, learning_rate=PSEUDO_RATE * recipe.learning_rate, cycle=cosine)
