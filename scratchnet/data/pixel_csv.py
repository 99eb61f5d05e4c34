"""CSV files with one image to a row."""

from collections.abc import Callable
from typing import IO

import numpy as np
import pandas as pd

from scratchnet.data.csv_columns import find_columns
from scratchnet.data.csv_table import CsvTable
from scratchnet.data.image_set import ImageSet
from scratchnet.data.values import Place, Shape, as_ids, as_labels, as_numbers, as_pixels, is_pixel


def read_pixel_csv(stream: IO[bytes], shape: Shape | None, label_column: str | None) -> ImageSet:
    table = CsvTable(stream)
    columns = find_columns(table, shape, label_column)
    text_columns = sorted(set(range(table.width)) - set(columns.pixels))

    pixel_chunks, text_chunks = [], []
    for frame in table.chunks(text_columns):
        pixel_chunks.append(_pixels(table, frame[columns.pixels]))
        text_chunks.append(frame[text_columns].copy())  # a view would keep the whole chunk alive
    images = np.concatenate(pixel_chunks).reshape(-1, *columns.shape)  # float32 if any chunk is
    text = pd.concat(text_chunks)

    id_column = columns.id
    if id_column is None:  # a leftover index identifies the rows, unless it is blank or just counts them
        trivial = ([""] * len(text), list(map(str, range(len(text)))))
        id_column = next((column for column in columns.indexes if text[column].tolist() not in trivial), None)
    return ImageSet(
        images,
        labels=None if columns.label is None else convert(table, text, columns.label, as_labels),
        ids=None if id_column is None else convert(table, text, id_column, as_ids),
    )


def convert(
    table: CsvTable, text: pd.DataFrame, column: int, as_array: Callable[[pd.Series, Place], np.ndarray]
) -> np.ndarray:
    """One column of labels or ids; a bad cell is reported by line and column."""
    return as_array(text[column], lambda row: f"line {text.index[row]}, {table.name(column)}")


def _pixels(table: CsvTable, cells: pd.DataFrame) -> np.ndarray:
    """(rows, pixels), or an error for the first cell that is no number."""
    unparsed = {column: as_numbers(cells[column]) for column, dtype in cells.dtypes.items() if dtype.kind not in "iuf"}
    values = cells.to_numpy() if not unparsed else np.column_stack([unparsed.get(c, cells[c]) for c in cells])
    if values.dtype.kind == "f" and not (valid := is_pixel(values)).all():
        row, position = np.argwhere(~valid)[0]
        cell = str(cells.iat[row, position]).strip()
        problem = f"expected a pixel value, but found {cell[:40]!r}" if cell else "the cell is empty"
        raise ValueError(f"line {cells.index[row]}, {table.name(cells.columns[position])}: {problem}")
    return as_pixels(values)
