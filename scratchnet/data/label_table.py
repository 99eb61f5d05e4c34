"""CSV files that name pictures, one to a row, with their labels."""

import re
from collections import defaultdict
from collections.abc import Mapping
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from scratchnet.data.csv_columns import ID_NAME, INDEX_NAME, LABEL_NAME, chosen_label, plain_name
from scratchnet.data.csv_table import PREVIEW_LINES, CsvTable
from scratchnet.data.parts import PART_WORDS, part_named
from scratchnet.data.pixel_csv import convert
from scratchnet.data.sources import Source, open_bytes
from scratchnet.data.values import LABEL_OPTION, LabelUnclearError, as_ids, as_labels, as_numbers, is_one_hot

MOST_COLUMNS = 60  # a wider table holds pixels


class Row(NamedTuple):
    path: str  # of the picture, within the folder
    part: str
    id: object
    label: object
    group: object


def paths_by_name(paths: Mapping[str, Source]) -> dict[str, list[str]]:
    """Under each name that a table might use: with more or fewer of its folders, and with or without its suffix."""
    index = defaultdict(list)
    for path, file in paths.items():
        steps = path.lower().split("/")
        for name in ("/".join(steps[start:]) for start in range(len(steps))):
            stem = name.removesuffix(file.suffix.lower())
            for key in {name, stem, _as_number(stem)}:
                index[key].append(path)
    return dict(index)


def read_label_table(
    file: Source, index: Mapping[str, list[str]], part: str | None, label_column: str | None, group_column: str | None
) -> list[Row]:
    """Its rows, or none if it names no pictures. `part` is the set that the file's own name stands for."""
    with open_bytes(file) as stream:
        table = CsvTable(stream)
        if table.width > MOST_COLUMNS:
            return []
        columns = list(range(table.width))
        top = [row.text for row in islice(table.rows(columns), PREVIEW_LINES)]
        hits = [len({row[column] for row in top if _matches(row[column], index)}) for column in columns]
        if 2 * max(hits) < len(top):
            return []
        header = [plain_name(name) for name in table.header or ["?"] * table.width]
        names = max(  # row numbers or labels may happen to be pictures' names too
            (column for column in columns if 2 * hits[column] >= len(top)),
            key=lambda c: (not top[0][c].isdecimal(), bool(ID_NAME.fullmatch(header[c])), bool(header[c]), hits[c]),
        )
        if table.header and _matches(table.header[names], index):
            table.drop_header()
            header = ["?"] * table.width
        text = table.text(columns)
        split = next((c for c in columns if text[c].str.lower().isin(list(PART_WORDS)).all()), None)
        group = header.index(plain_name(group_column)) if group_column and plain_name(group_column) in header else None
        others = {c: header[c] for c in columns if c not in (names, split, group)}
        labels = _labels(table, text, others, label_column, optional=part == "test")
        groups = [None] * len(text) if group is None else convert(table, text, group, as_ids).tolist()
        ids, rows = convert(table, text, names, as_ids).tolist(), []
        parts = [part] * len(text) if split is None else [part_named(cell) for cell in text[split]]
        for line, name, own_part, label, group_name in zip(text.index, ids, parts, labels, groups, strict=True):
            found = _matches(str(name), index)
            found = [path for path in found if part_of(path) == (own_part or "train")] or found
            if len(found) != 1:
                problem = f"could be {found[0]} or {found[1]}" if found else "is not among the pictures"
                raise ValueError(f"line {line}: {name!r} {problem}")
            rows.append(Row(found[0], own_part or part_of(found[0]) or "train", name, label, group_name))
        return rows


def part_of(path: str) -> str | None:
    """The set that a picture's folders stand for."""
    return next(filter(None, map(part_named, path.split("/")[:-1])), None)


def _matches(name: str, index: Mapping[str, list[str]]) -> list[str]:
    """The table may be from a machine where the pictures lay in further folders."""
    steps = re.split(r"[\\/]+", name.lower())
    names = [*("/".join(steps[start:]) for start in range(len(steps))), _as_number(name)]
    return next(filter(None, map(index.get, names)), [])


def _as_number(name: str) -> str:
    """One spelling for 007, 7 and 7.0, since spreadsheets change one into another."""
    return re.sub(r"^0*(\d+)([.,]0+)?$", r"\1.0", name)


def _labels(
    table: CsvTable, text: pd.DataFrame, others: dict[int, str], label_column: str | None, *, optional: bool
) -> list:
    """One for each row: None where the cell is empty, as it is for test pictures."""
    others = {c: name for c, name in others.items() if not INDEX_NAME.fullmatch(name) and not ID_NAME.fullmatch(name)}
    candidates = [column for column, name in others.items() if LABEL_NAME.fullmatch(name)] or list(others)
    if label_column == "none" or not candidates:
        return [None] * len(text)
    if label_column:
        if optional and label_column not in ("first", "last") and plain_name(label_column) not in others.values():
            return [None] * len(text)
        candidates = [chosen_label(table, label_column)]
    if len(candidates) > 1:
        marks = np.stack([as_numbers(text[column]) for column in candidates], axis=1)
        if table.header and is_one_hot(marks):
            return [table.header[candidates[column]] for column in marks.argmax(axis=1)]
        first, second = map(table.name, candidates[:2])
        raise LabelUnclearError(f"{first} or {second} could be the label; say which with {LABEL_OPTION}")
    filled = text[text[candidates[0]] != ""]
    labels = convert(table, filled, candidates[0], as_labels).tolist() if len(filled) else []
    return list(map(dict(zip(filled.index, labels, strict=True)).get, text.index))
