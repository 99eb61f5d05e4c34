"""Deciding which columns of a table are the pixels, the label and the id."""

import math
import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import pandas as pd

from scratchnet.data.csv_table import CsvTable
from scratchnet.data.values import LABEL_OPTION, LabelUnclearError, Shape, as_numbers, fits, flat_shape

# Names are matched in lower case, without spaces and punctuation.
LABEL_NAME = re.compile(r"labels?|class|target|y|digit|category")
ID_NAME = re.compile(r"(image|img|row|sample)?id|file(name)?")
INDEX_NAME = re.compile(r"|index|unnamed\d+|level0")  # what DataFrame.to_csv leaves behind
SPLIT_NAME = re.compile(r"usage|split|(sub)?set")
COLOUR = re.compile(r"(?<![a-z])(r|g|b|red|green|blue)(?![a-z])")  # in r0, pixel0_g or blue_3_14


@dataclass
class Columns:
    """Positions in the table."""

    pixels: list[int]  # in the order of the image
    shape: Shape = ()
    label: int | None = None
    id: int | None = None
    group: int | None = None
    indexes: list[int] = field(default_factory=list)
    unused: list[int] = field(default_factory=list)  # remarks and the like


def find_columns(table: CsvTable, shape: Shape | None, label_column: str | None, group_column: str | None) -> Columns:
    """Go by `label_column`, then by the header, and only then by the values."""
    columns = Columns(pixels=list(range(table.width)))
    if label_column not in (None, "none"):
        columns.label = chosen_label(table, str(label_column))
        columns.pixels.remove(columns.label)
    names = [name.lower() for name in table.header or []]
    if group_column and group_column.lower() in names and names.index(group_column.lower()) != columns.label:
        columns.group = names.index(group_column.lower())
        columns.pixels.remove(columns.group)
    if table.header:
        _read_header(table, table.header, columns, label_is_settled=label_column is not None)
        shape = shape or _shape_in_names([table.header[column] for column in columns.pixels])

    if not table.header or (columns.label is None and columns.id is None):
        _guess_unnamed(table, columns, shape, needs_label=label_column is None)
    columns.shape = flat_shape(len(columns.pixels), shape)
    return columns


def _guess_unnamed(table: CsvTable, columns: Columns, shape: Shape | None, *, needs_label: bool) -> None:
    """With a column or two too many for an image, the first may be an id, and the first or last a label."""
    pixels = columns.pixels
    spare = next((count for count in range(2 + needs_label) if fits(len(pixels) - count, shape)), 0)
    if spare and _looks_like_ids(table, pixels[0], could_be_labels=needs_label and spare == 1):
        columns.id = pixels.pop(0)
        spare -= 1
    if spare == 1 and needs_label:
        columns.label = _label_at_either_end(table, pixels)
        pixels.remove(columns.label)


def plain_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def chosen_label(table: CsvTable, choice: str) -> int:
    names = [name.lower() for name in table.header or []]
    if choice in ("first", "last"):
        return 0 if choice == "first" else table.width - 1
    if names.count(choice.lower()) != 1:
        raise ValueError(f"no single column is called {choice!r}; set {LABEL_OPTION} to a name, first, last or none")
    return names.index(choice.lower())


def _read_header(table: CsvTable, header: list[str], columns: Columns, *, label_is_settled: bool) -> None:
    """Take the columns that are not named like pixels out of `columns.pixels`, and sort the rest by name."""
    plain = {column: plain_name(header[column]) for column in columns.pixels}
    labels, ids, columns.indexes = (
        [column for column, name in plain.items() if pattern.fullmatch(name)]
        for pattern in (LABEL_NAME, ID_NAME, INDEX_NAME)
    )
    known = {*labels, *ids, *columns.indexes}
    columns.pixels, unknown = _sort_pixels({column: header[column] for column in plain if column not in known})

    if not ids and unknown and _looks_like_ids(table, unknown[0], could_be_labels=True):
        ids = [unknown.pop(0)]
    if len(ids) > 1:
        raise ValueError(f"both {table.name(ids[0])} and {table.name(ids[1])} look like the id; remove one")
    columns.id = ids[0] if ids else None
    if label_is_settled:
        return
    candidates = labels or [column for column in unknown if not SPLIT_NAME.fullmatch(plain[column])]
    if len(candidates) > 1:
        raise LabelUnclearError(
            f"{table.name(candidates[0])} or {table.name(candidates[1])} could be the label; "
            f"say which with {LABEL_OPTION}"
        )
    columns.label = candidates[0] if candidates else None
    columns.unused = [column for column in unknown if column != columns.label]


def _sort_pixels(names: dict[int, str]) -> tuple[list[int], list[int]]:
    """The columns of the commonest naming pattern, in the order of their numbers, and the other columns."""
    if colours := _colours(names):
        in_order = sorted(colours, key=lambda column: (_numbers_in(names[column]), colours[column]))
        return in_order, [column for column in names if column not in colours]
    patterns = {column: re.sub(r"\d+", "0", name.lower()) for column, name in names.items()}
    common, count = Counter(patterns.values()).most_common(1)[0] if names else ("", 0)
    if 2 * count <= len(names):
        return list(names), []  # names such as A, B, C say nothing of the order
    in_file_order = [column for column in names if patterns[column] == common]
    numbers = {column: _numbers_in(names[column]) for column in in_file_order}
    pixels = sorted(in_file_order, key=numbers.__getitem__)
    for before, after in pairwise(pixels if pixels != in_file_order else []):  # a new order must leave no doubt
        is_gap = len(numbers[after]) == 1 and numbers[after][0] != numbers[before][0] + 1
        if is_gap or numbers[before] == numbers[after]:
            raise ValueError(
                f"the {count} pixel columns cannot be put in order: {names[before]!r} is followed by {names[after]!r}"
            )
    return pixels, [column for column in names if patterns[column] != common]


def _colours(names: dict[int, str]) -> dict[int, int]:
    """0, 1 or 2 for each column, if most are named for the red, green or blue of a numbered pixel."""
    marks = {column: COLOUR.search(name.lower()) for column, name in names.items() if _numbers_in(name)}
    colours = {column: "rgb".index(mark[1][0]) for column, mark in marks.items() if mark}
    if 2 * len(colours) <= len(names) or len(set(colours.values())) < 3:
        return {}
    return colours


def _numbers_in(name: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", name)))


def _shape_in_names(names: list[str]) -> Shape | None:
    """(28, 28) from the names 1x1 to 28x28, and (2, 2, 3) from r0 to b3."""
    if _colours(dict(enumerate(names))):
        reds = [COLOUR.sub("", name.lower()) for name in names[::3]]
        return (*(_shape_in_names(reds) or flat_shape(len(reds), None))[:2], 3)
    shape = tuple(len(set(axis)) for axis in zip(*map(_numbers_in, names), strict=False))
    return shape if len(shape) == 2 and min(shape) > 1 and math.prod(shape) == len(names) else None


def _looks_like_ids(table: CsvTable, column: int, *, could_be_labels: bool) -> bool:
    """Ids never repeat. Nor need the labels of ten rows, if they are digits."""
    seen = set()
    for row in table.rows([column]):
        if row.text[0] in seen:
            return False
        seen.add(row.text[0])
    return len(seen) > 10 or not could_be_labels


def _label_at_either_end(table: CsvTable, columns: list[int]) -> int:
    """A corner pixel takes much the same values as the pixel next to it; a label does not."""
    first, second, before_last, last = columns[0], columns[min(1, len(columns) - 1)], columns[-2], columns[-1]
    cells = table.text(sorted({first, second, before_last, last}))
    lead = _unlikeness(cells[first], cells[second]) - _unlikeness(cells[last], cells[before_last])
    label = first if lead > 0 else last
    if abs(lead) < 0.3 or not as_numbers(cells[label]).any():
        raise LabelUnclearError(
            f"it has one column more than an image has pixels, and the values do not show which is the label; "
            f"set {LABEL_OPTION} to first or last"
        )
    return label


def _unlikeness(end: pd.Series, neighbour: pd.Series) -> float:
    """The largest gap between two columns' cumulative distributions, 0 to 1; more if `end` holds words."""
    a, b = np.sort(as_numbers(end)), np.sort(as_numbers(neighbour))
    if np.isnan(a).mean() > 0.5:
        return 2.0
    both = np.concatenate([a, b])
    return float(np.abs(np.searchsorted(a, both, "right") - np.searchsorted(b, both, "right")).max() / len(a))
