"""CSV files with one image to a row."""

import csv
import io
import warnings
from collections.abc import Callable
from itertools import islice
from typing import IO

import numpy as np
import pandas as pd

from scratchnet.data.csv_columns import find_columns
from scratchnet.data.csv_table import CsvTable, Row, text_frame
from scratchnet.data.image_set import ImageSet
from scratchnet.data.values import Place, Shape, as_ids, as_labels, as_numbers, as_pixels, is_pixel

CELLS_PER_CHUNK = 250_000  # pandas needs some 40 bytes for a cell that ends up as one


def read_pixel_csv(
    stream: IO[bytes], shape: Shape | None, label_column: str | None, group_column: str | None
) -> ImageSet:
    table = CsvTable(stream)
    columns = find_columns(table, shape, label_column, group_column)
    pixels, text = _read_cells(table, columns.pixels)

    if (
        pixels.dtype.kind == "f"
        and len(pixels) > 3
        and pixels[-1].any()
        and np.allclose(pixels[-1], pixels[:-1].sum(axis=0))
    ):
        raise ValueError(f"line {text.index[-1]} holds the totals of the rows above it; remove it")
    if columns.unused:
        names = ", ".join(map(table.name, columns.unused))
        warnings.warn(f"left out, being neither pixel, label nor id: {names}", stacklevel=2)

    id_column = columns.id
    if id_column is None:  # a leftover index identifies the rows, unless it is blank or just counts them
        trivial = ([""] * len(text), list(map(str, range(len(text)))))
        id_column = next((column for column in columns.indexes if text[column].tolist() not in trivial), None)
    return ImageSet(
        pixels.reshape(-1, *columns.shape),
        labels=None if columns.label is None else convert(table, text, columns.label, as_labels),
        ids=None if id_column is None else convert(table, text, id_column, as_ids),
        groups=None if columns.group is None else convert(table, text, columns.group, as_ids),
    )


def convert(
    table: CsvTable, text: pd.DataFrame, column: int, as_array: Callable[[pd.Series, Place], np.ndarray]
) -> np.ndarray:
    """One column of labels or ids; a bad cell is reported by line and column."""
    return as_array(text[column], lambda row: f"line {text.index[row]}, {table.name(column)}")


def _read_cells(table: CsvTable, pixel_columns: list[int]) -> tuple[np.ndarray, pd.DataFrame]:
    """The pixels, (N, columns), and the other columns as text."""
    text_columns = sorted(set(range(table.width)) - set(pixel_columns))
    in_file_order, image_order = np.unique(pixel_columns, return_inverse=True)
    rows = table.rows(text_columns)
    chunks, text = [], {}
    while chunk := list(islice(rows, CELLS_PER_CHUNK // table.width + 1)):
        text.update({row.line: row.text for row in chunk})
        try:
            chunks.append(_parse_bytes(table, chunk))
        except (ValueError, Warning):
            chunks.append(_parse_numbers(table, chunk, in_file_order))
    pixels = np.concatenate(chunks)  # float32 if any chunk is
    is_shuffled = pixel_columns != in_file_order.tolist()
    return pixels.take(image_order, axis=1) if is_shuffled else pixels, text_frame(text, text_columns)


def _parse_bytes(table: CsvTable, rows: list[Row]) -> np.ndarray:
    """The usual case, integers from 0 to 255, at twice the speed of pandas. Anything else raises."""
    with warnings.catch_warnings(action="error"):  # NumPy before 2.3 only warns as it turns 0.5 or 256 into 0
        lines = [row.rest or "empty" for row in rows]  # loadtxt would skip an empty line
        return np.loadtxt(lines, np.uint8, comments=None, delimiter=table.separator, ndmin=2)


def _parse_numbers(table: CsvTable, rows: list[Row], columns: np.ndarray) -> np.ndarray:
    """Numbers of any kind, or an error for the first bad cell. Each gets a line: pandas is fastest on one column."""
    new_marks = {",": ".", table.separator: "\n"}  # a comma that is not the separator is a decimal mark
    translation = bytes.maketrans("".join(new_marks).encode(), "".join(new_marks.values()).encode())
    lines = "\n".join([*(row.rest for row in rows), ""]).encode().translate(translation)
    cells = pd.read_csv(
        io.BytesIO(lines),
        names=["cell"],
        quoting=csv.QUOTE_NONE,
        skip_blank_lines=False,
        na_filter=False,
        low_memory=False,
    )["cell"]
    values = cells.to_numpy() if cells.dtype.kind in "iuf" else as_numbers(cells)
    if values.dtype.kind == "f" and not (valid := is_pixel(values)).all():
        row, column = divmod(int(np.argmin(valid)), len(columns))
        cell = rows[row].rest.split(table.separator)[column].strip()
        problem = f"expected a pixel value, but found {cell[:40]!r}" if cell else "the cell is empty"
        raise ValueError(f"line {rows[row].line}, {table.name(columns[column])}: {problem}")
    return as_pixels(values).reshape(len(rows), len(columns))
