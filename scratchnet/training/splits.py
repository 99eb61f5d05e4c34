"""Choosing rows to validate on."""

import numpy as np

from scratchnet.config import number, whole_number


def stratified_split(labels: np.ndarray, fraction: float, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Row numbers (training, validation), with about `fraction` of every class held out.

    Each class keeps at least one training row, so a class of one row is never validated on.
    """
    number("validation_split", fraction, below=1)
    by_class, sizes = _shuffled_by_class(labels, seed)
    rank = np.arange(len(labels)) - np.repeat(np.cumsum(sizes) - sizes, sizes)  # within the class
    size = np.repeat(sizes, sizes)
    # Taking rows by their relative rank draws on all classes in proportion.
    order = np.argsort((rank + 0.5) / size, kind="stable")
    candidates = by_class[order][(rank < size - 1)[order]]
    held_out = candidates[: max(1, round(fraction * len(labels)))]
    if len(held_out) == 0:
        raise ValueError(f"Cannot hold out validation rows: none of the {len(sizes)} classes has more than one row.")
    return np.setdiff1d(np.arange(len(labels)), held_out), np.sort(held_out)


def stratified_folds(labels: np.ndarray, folds: int, seed: int = 0) -> list[tuple[np.ndarray, np.ndarray]]:
    """Row numbers (training, validation) for each fold. Every row is validated on once, and classes spread evenly."""
    if whole_number("folds", folds, least=2) > len(labels):
        raise ValueError(f"{folds} folds need at least as many rows; there are {len(labels)}.")
    by_class, _ = _shuffled_by_class(labels, seed)
    return [(np.setdiff1d(by_class, by_class[fold::folds]), np.sort(by_class[fold::folds])) for fold in range(folds)]


def group_split(groups: np.ndarray, fraction: float, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Row numbers (training, validation), with about `fraction` of the groups held out whole."""
    names = _shuffled_groups(groups, 2, "Holding out a group", seed)
    count = min(max(1, round(number("validation_split", fraction, below=1) * len(names))), len(names) - 1)
    held_out = np.isin(groups, names[:count])
    return np.flatnonzero(~held_out), np.flatnonzero(held_out)


def group_folds(groups: np.ndarray, folds: int, seed: int = 0) -> list[tuple[np.ndarray, np.ndarray]]:
    """Row numbers (training, validation) for each fold. Every group is validated on once, and whole."""
    names = _shuffled_groups(groups, whole_number("folds", folds, least=2), f"Making {folds} folds", seed)
    held_out = (np.isin(groups, names[fold::folds]) for fold in range(folds))
    return [(np.flatnonzero(~rows), np.flatnonzero(rows)) for rows in held_out]


def _shuffled_groups(groups: np.ndarray, fewest: int, purpose: str, seed: int) -> np.ndarray:
    names = np.unique(groups)
    if len(names) < fewest:
        raise ValueError(f"{purpose} needs at least {fewest} groups, but there are {len(names)}.")
    return np.random.default_rng(seed).permutation(names)


def _shuffled_by_class(labels: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Row numbers, class after class, and the size of each class."""
    _, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    shuffled = np.random.default_rng(seed).permutation(len(labels))
    return shuffled[np.argsort(classes[shuffled], kind="stable")], sizes
