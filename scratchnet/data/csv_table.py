"""Finding the table in a CSV file, and handing it to pandas a chunk at a time."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import IO

import pandas as pd

from scratchnet.data import limits

SEPARATORS = "\t;|, "  # the comma comes late, since it may be a decimal mark
CELLS_PER_CHUNK = 2_000_000  # pandas needs some 30 bytes for a cell that ends up as one
PREVIEW_LINES = 20

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)


class CsvTable:
    """The rows of a CSV file below its title and header. Columns go by position, rows by line number."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        preview = list(islice(self._lines(), PREVIEW_LINES))
        if not preview:
            raise ValueError("the file is empty")
        counts = {mark: max(line.count(mark) for _, line in preview[-2:]) for mark in SEPARATORS}
        self._separator = next((m for m in SEPARATORS if counts[m] and 3 * counts[m] >= max(counts.values())), ",")

        rows = [(number, self._cells(number, line)) for number, line in preview]
        widest = max(len(cells) for _, cells in rows)
        limits.check_limit(widest, limits.MAX_COLUMNS, "columns")
        top_line, top_cells = next(row for row in rows if not _is_title(row[1], widest))
        self.width = len(top_cells)
        self.header = [cell.lstrip("# ") for cell in top_cells] if _is_header(top_cells) else None
        self._first_line = top_line + (self.header is not None)

    def name(self, column: int) -> str:
        """A column as messages call it."""
        return f"column {self.header[column]!r}" if self.header and self.header[column] else f"column {column + 1}"

    def chunks(self, text_columns: Sequence[int], *, only_those: bool = False) -> Iterator[pd.DataFrame]:
        """Frames indexed by line number. `text_columns` stay as typed; pandas infers the types of the others."""
        rows = self._rows()
        found_rows = False
        while lines := dict(islice(rows, max(CELLS_PER_CHUNK // self.width, 100))):
            found_rows = True
            text = "\n".join(lines.values())
            frame = pd.read_csv(
                io.BytesIO(text.encode()),
                sep=self._separator,
                decimal="," if self._separator != "," and "," in text and "." not in text else ".",
                header=None,
                usecols=list(text_columns) if only_those else None,
                converters=dict.fromkeys(text_columns, str),
                skipinitialspace=self._separator != " ",
                na_filter=False,
                low_memory=False,
            )
            yield frame.set_axis(list(lines))
        if not found_rows:
            raise ValueError("there are no rows of data below the header")

    def text(self, columns: Sequence[int]) -> pd.DataFrame:
        """A few whole columns, as typed."""
        return pd.concat(self.chunks(columns, only_those=True))

    def _rows(self) -> Iterator[tuple[int, str]]:
        """The lines of data. Their widths are checked here because pandas pads a short row without a word."""
        for number, line in self._lines():
            if number < self._first_line:
                continue
            width = len(self._cells(number, line)) if '"' in line else line.count(self._separator) + 1
            if width < self.width:
                raise ValueError(
                    f"line {number}, {self.name(width)}: the cell is empty or the row is cut off; "
                    f"it has {width} of {self.width} cells"
                )
            if width > self.width:
                raise ValueError(
                    f"line {number}: the row goes on after {self.name(self.width - 1)}; "
                    f"it has {width} cells where the first row has {self.width}"
                )
            yield number, line

    def _lines(self) -> Iterator[tuple[int, str]]:
        """Numbered lines from the top, without blank ones and without separators at their ends."""
        self._stream.seek(0)
        text = io.TextIOWrapper(self._stream, encoding="utf-8-sig", errors="replace")
        try:
            for number, line in enumerate(iter(lambda: text.readline(limits.MAX_LINE_LENGTH + 1), ""), start=1):
                limits.check_limit(number, limits.MAX_LINES, "lines")
                limits.check_limit(len(line), limits.MAX_LINE_LENGTH, "characters in a line")
                if "\0" in line or "\ufffd" in line:
                    raise ValueError(f"line {number} is not UTF-8 text; save the file as CSV UTF-8")
                if line.strip(SEPARATORS + '"\n'):
                    yield number, line.rstrip(SEPARATORS + "\n")
        finally:
            if not text.closed:
                text.detach()  # or the wrapper would close the stream

    def _cells(self, number: int, line: str) -> list[str]:
        try:
            reader = csv.reader([line], delimiter=self._separator, skipinitialspace=self._separator != " ", strict=True)
            return [cell.strip() for cell in next(reader)]
        except csv.Error as error:
            raise ValueError(f"line {number}: a quotation mark is out of place or a cell is huge ({error})") from error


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
