"""Finding the table in a CSV file, and keeping its labels and ids apart from its numbers."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import IO, NamedTuple

import pandas as pd

from scratchnet.data import limits

SEPARATORS = "\t;|, "  # the comma comes late, since it may be a decimal mark
PREVIEW_LINES = 20

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)


class Row(NamedTuple):
    line: int
    text: list[str]  # the cells that were asked for, as typed
    rest: str  # the other cells, still joined by the separator


class CsvTable:
    """The rows of a CSV file below its title and header. Columns go by position, rows by line number."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        preview = list(islice(self._lines(), PREVIEW_LINES))
        if not preview:
            raise ValueError("the file is empty")
        counts = {mark: max(line.count(mark) for _, line in preview[-2:]) for mark in SEPARATORS}
        self.separator = next((m for m in SEPARATORS if counts[m] and 3 * counts[m] >= max(counts.values())), ",")

        # np.savetxt starts its header with "# ", and spreadsheets pad a title with separators.
        rows = [(number, self._cells(number, line.removeprefix("# ").rstrip(SEPARATORS))) for number, line in preview]
        widest = max(len(cells) for _, cells in rows)
        limits.check_limit(widest, limits.MAX_COLUMNS, "columns")
        top_line, top_cells = next(row for row in rows if not _is_title(row[1], widest))
        self.width = len(top_cells)
        self.header = top_cells if _is_header(top_cells) else None
        self._first_line = top_line + (self.header is not None)
        next(islice(self.rows([]), 1, None), None)  # a ragged top must not pass for a wrong number of pixels

    def name(self, column: int) -> str:
        """A column as messages call it."""
        return f"column {self.header[column]!r}" if self.header and self.header[column] else f"column {column + 1}"

    def rows(self, text_columns: Sequence[int]) -> Iterator[Row]:
        """Every row of data, with `text_columns` (in rising order) taken out of it."""
        # Splitting is slow, so a line is split only as far in from each end as these columns lie.
        positions = [column if 2 * column < self.width else column - self.width for column in text_columns]
        from_left, from_right = max([-1, *positions]) + 1, -min([0, *positions])
        number = 0
        for number, line in self._lines():
            if number < self._first_line:
                continue
            line = self._at_full_width(number, line)
            if '"' in line:
                cells = self._cells(number, line)
                text = [cells[position] for position in positions]
                cells = [cell.replace(",", ".").replace(self.separator, "_") for cell in cells]  # safe to rejoin
            else:
                *cells, tail = line.split(self.separator, from_left)
                cells += tail.rsplit(self.separator, from_right)
                text = [cells[position].strip() for position in positions]
            for index in sorted((position % len(cells) for position in positions), reverse=True):
                del cells[index]
            yield Row(number, text, self.separator.join(cells))
        if number < self._first_line:
            raise ValueError("there are no rows of data below the header")

    def text(self, columns: Sequence[int]) -> pd.DataFrame:
        """A few whole columns as typed, indexed by line number."""
        return text_frame({row.line: row.text for row in self.rows(columns)}, columns)

    def _at_full_width(self, number: int, line: str) -> str:
        """The line without spare separators at its end, or an error if it is ragged."""
        width = len(self._cells(number, line)) if '"' in line else line.count(self.separator) + 1
        if width >= self.width and line.endswith(spare := self.separator * (width - self.width)):
            return line.removesuffix(spare)
        if width < self.width:
            fault = f"line {number}, {self.name(width)}: the row is cut off"
        else:
            fault = f"line {number}: the row goes on after {self.name(self.width - 1)}"
        raise ValueError(f"{fault}; it has {width} cells where the first row has {self.width}")

    def _lines(self) -> Iterator[tuple[int, str]]:
        """Numbered lines from the top, without blank ones."""
        self._stream.seek(0)
        text = io.TextIOWrapper(self._stream, encoding="utf-8-sig", errors="replace")
        try:
            for number, line in enumerate(iter(partial(text.readline, limits.MAX_LINE_LENGTH + 1), ""), start=1):
                limits.check_limit(number, limits.MAX_LINES, "lines")
                limits.check_limit(len(line), limits.MAX_LINE_LENGTH, "characters in a line")
                if "\0" in line or "\ufffd" in line:
                    raise ValueError(f"line {number} is not UTF-8 text; save the file as CSV UTF-8")
                if line.lstrip(SEPARATORS + '"\n'):
                    yield number, line.rstrip(" \n")
        finally:
            if not text.closed:
                text.detach()  # or the wrapper would close the stream

    def _cells(self, number: int, line: str) -> list[str]:
        try:
            reader = csv.reader([line], delimiter=self.separator, skipinitialspace=self.separator != " ", strict=True)
            return [cell.strip() for cell in next(reader)]
        except csv.Error as error:
            raise ValueError(f"line {number}: a quotation mark is out of place or a cell is huge ({error})") from error


def text_frame(cells_by_line: dict[int, list[str]], columns: Sequence[int]) -> pd.DataFrame:
    return pd.DataFrame(list(cells_by_line.values()), index=list(cells_by_line), columns=list(columns), dtype=object)


def _numbers_and_words(cells: list[str]) -> tuple[list[str], int]:
    numbers = [cell for cell in cells if len(cell) < 40 and _NUMBER.fullmatch(cell)]
    return numbers, sum(map(bool, cells)) - len(numbers)


def _is_title(cells: list[str], table_width: int) -> bool:
    """A short line of words. A short line of numbers is a damaged row, which must not be skipped."""
    numbers, words = _numbers_and_words(cells)
    return 2 * len(cells) <= table_width and words >= len(numbers)


def _is_header(cells: list[str]) -> bool:
    """Mostly words, or the column numbers 0, 1, 2, ... or 1, 2, 3, ... in any order."""
    numbers, words = _numbers_and_words(cells)
    if words > len(numbers):
        return True
    distinct = set(numbers)
    is_counting = any(distinct == set(map(str, range(first, first + len(distinct)))) for first in (0, 1))
    could_be_chance = len(distinct) < 16 and "label" not in map(str.lower, cells)
    return is_counting and len(distinct) >= len(numbers) - 1 and not could_be_chance
