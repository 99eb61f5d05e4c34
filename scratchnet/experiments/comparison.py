"""Finished runs side by side."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from scratchnet.analysis.report import SCORE_TITLES, SET_NAMES
from scratchnet.data.sources import blaming
from scratchnet.experiments.rows import digest
from scratchnet.experiments.run_folder import SETTINGS_FILE, read_json
from scratchnet.files import StrPath

AGREEMENT = "agreement"
TITLES = SCORE_TITLES | {AGREEMENT: "Submission agrees with the first", "train_seconds": "Training time"}


def compare(runs: Sequence[StrPath]) -> pd.DataFrame:
    """A column for each run's folder, with its scores, its time and its settings.

    It warns of scores that are not comparable, because they were taken on different rows.
    """
    folders = list(dict.fromkeys(map(Path, runs)))
    columns, scored_on = zip(*(_read_run(folder, folders[0]) for folder in folders), strict=True)
    for name, title in ({"val": "validation"} | SET_NAMES).items():
        known = {folder: rows[name] for folder, rows in zip(folders, scored_on, strict=True) if name in rows}
        if others := [str(folder) for folder, rows in known.items() if rows != next(iter(known.values()))]:
            warnings.warn(
                f"Scores on {title} are not comparable: {', '.join(others)} used other rows than {next(iter(known))}.",
                stacklevel=2,
            )
    keys = dict.fromkeys([*TITLES, *(key for column in columns for key in column)])
    table = pd.DataFrame([[column.get(key) for column in columns] for key in keys], list(keys), dtype=object)
    return table.set_axis(list(map(str, folders)), axis="columns").dropna(how="all")


def comparison_rows(table: pd.DataFrame) -> list[list[str]]:
    """`compare`'s table as text, with its header."""

    def text(key: str, value: Any) -> str:
        if value is None or isinstance(value, bool):
            return "yes" if value else "-"
        return f"{value:,.0f} s" if key == "train_seconds" else f"{value:.2%}" if key in TITLES else str(value)

    rows = [[TITLES.get(key, key), *(text(key, value) for value in values)] for key, *values in table.itertuples()]
    return [["", *table.columns], *rows]


def _read_run(folder: Path, first: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """Its column, and what tells apart the rows of each of its scores."""
    if missing := [name for name in (SETTINGS_FILE, "metrics.json", "validation.csv") if not (folder / name).is_file()]:
        raise ValueError(f"{folder} is not the folder of a finished run: it has no {missing[0]}.")
    settings, metrics = read_json(folder / SETTINGS_FILE), read_json(folder / "metrics.json")
    with blaming(folder / "validation.csv"):
        rows = pd.read_csv(folder / "validation.csv", usecols=["row"], dtype="int64")["row"].to_numpy()
    scored_on = {name: each for name, each in metrics.get("scored_rows", {}).items() if f"{name}_accuracy" in metrics}
    column = {key: metrics[key] for key in TITLES if key in metrics} | {AGREEMENT: _agreement(first, folder)} | settings
    column["pseudo_label"] = "before_pseudo_labels" in metrics or None  # the settings may be ahead of the scores
    return column, scored_on | {"val": (settings.get("data"), digest(rows))}


def _agreement(*folders: Path) -> float | None:
    """The share of test images that two runs label alike, if they have the same ids."""
    paths = [folder / "submission.csv" for folder in folders]
    if paths[0] == paths[1] or not all(path.is_file() for path in paths):
        return None
    with blaming(" or ".join(map(str, paths))):
        first, second = (pd.read_csv(path, index_col=0, dtype=str, na_filter=False) for path in paths)
    return float((first.to_numpy() == second.to_numpy()).mean()) if first.index.equals(second.index) else None
