"""Which rows an experiment holds out: a random sample, whole writers, or the data's own validation set."""

import hashlib
from dataclasses import dataclass

import numpy as np

from scratchnet.data import Competition, ImageSet
from scratchnet.data.download import CHECKSUMS
from scratchnet.data.image_set import joined
from scratchnet.recipes import Recipe
from scratchnet.settings import Settings
from scratchnet.training.splits import group_folds, group_split, stratified_folds, stratified_split

KANNADA_ROWS_PER_WRITER = 1280
RANDOM_ROWS = "random rows"


@dataclass(frozen=True)
class Validation:
    rows: ImageSet  # the training set, followed by the data's own validation set if that is used
    splits: list[tuple[np.ndarray, np.ndarray]]  # row numbers (training, validation), for each fold
    groups: np.ndarray | None  # of each row
    description: str


def choose_validation(settings: Settings, recipe: Recipe, data: Competition) -> Validation:
    train, val = data.train, data.val
    if val and not recipe.folds and settings.group_size is None and not settings.group_column:
        rows, count = joined([train, val]), len(train.images)
        labels = np.asarray(rows.labels)
        if len(unknown := np.setdiff1d(labels[count:], labels[:count])):
            raise ValueError(f"The validation set has the class {unknown[0]}, which the training set lacks.")
        return Validation(rows, [(np.arange(count), np.arange(count, len(labels)))], None, "the data's validation set")
    labels, (groups, description) = np.asarray(train.labels), _groups(settings, train)
    split, folds = (stratified_split, stratified_folds) if groups is None else (group_split, group_folds)
    by = labels if groups is None else groups
    splits = (
        folds(by, recipe.folds, settings.seed) if recipe.folds else [split(by, recipe.validation_split, settings.seed)]
    )
    for training, validation in splits if groups is not None else ():
        missing = np.setdiff1d(labels[validation], labels[training])
        if unlearned := [name for name in missing if (labels == name).sum() > 1]:
            raise ValueError(
                f"Holding out {description} leaves no training image of class {unlearned[0]}. "
                "If the rows are sorted by class, they are not in groups of writers."
            )
    return Validation(train, splits, groups, description)


def _groups(settings: Settings, train: ImageSet) -> tuple[np.ndarray | None, str]:
    rows = np.arange(len(train.images))
    if settings.group_column:
        if train.groups is None:
            raise ValueError(f"The data has no group column called {settings.group_column!r}.")
        return train.groups, f"whole groups of the column {settings.group_column}"
    if settings.group_size:
        return rows // settings.group_size, f"whole groups of {settings.group_size:,} rows"
    if settings.group_size is None and _is_kannada(train.images):
        return rows // KANNADA_ROWS_PER_WRITER, "whole writers, since this is the Kannada-MNIST training file"
    return None, RANDOM_ROWS


def _is_kannada(images: np.ndarray) -> bool:
    digest = hashlib.sha256(np.ascontiguousarray(images).data).hexdigest()
    return digest == CHECKSUMS["X_kannada_MNIST_train-idx3-ubyte.gz"]
