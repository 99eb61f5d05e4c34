"""Which rows an experiment holds out: a random sample, or whole writers."""

import hashlib
from dataclasses import dataclass

import numpy as np

from scratchnet.data import ImageSet
from scratchnet.data.download import CHECKSUMS
from scratchnet.recipes import Recipe
from scratchnet.settings import Settings
from scratchnet.training.splits import group_folds, group_split, stratified_folds, stratified_split

KANNADA_ROWS_PER_WRITER = 1280


@dataclass(frozen=True)
class Validation:
    splits: list[tuple[np.ndarray, np.ndarray]]  # row numbers (training, validation), for each fold
    groups: np.ndarray | None  # of each row
    description: str


def choose_validation(settings: Settings, recipe: Recipe, train: ImageSet) -> Validation:
    labels, (groups, description) = np.asarray(train.labels), _groups(settings, recipe, train)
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
    return Validation(splits, groups, description)


def _groups(settings: Settings, recipe: Recipe, train: ImageSet) -> tuple[np.ndarray | None, str]:
    rows = np.arange(len(train.images))
    if settings.group_column:
        if train.groups is None:
            raise ValueError(f"The data has no group column called {settings.group_column!r}.")
        return train.groups, f"whole groups of the column {settings.group_column}"
    if settings.group_size:
        return rows // settings.group_size, f"whole groups of {settings.group_size:,} rows"
    if settings.group_size is None and recipe.by_writer and _is_kannada(train.images):
        return rows // KANNADA_ROWS_PER_WRITER, "whole writers, since this is the Kannada-MNIST training file"
    return None, "random rows"


def _is_kannada(images: np.ndarray) -> bool:
    digest = hashlib.sha256(np.ascontiguousarray(images).data).hexdigest()
    return digest == CHECKSUMS["X_kannada_MNIST_train-idx3-ubyte.gz"]
