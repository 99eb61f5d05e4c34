"""Finding the table in a CSV file, and keeping its labels and ids apart from its numbers."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import IO, NamedTuple

import pandas as pd

from scratchnet.data import limits

SEPARATORS = "\t;|, "  # the comma comes late, since it may be a decimal mark
PREVIEW_LINES = 20

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
# A cell of four or more numbers with spaces between them, perhaps in quotes and brackets.
_PACKED = re.compile(r'(?:^|(?<=[\t;|,]))[ "\[]*+((?:[-+.\de]++ ++){3,}+[-+.\de]*+)[ "\]]*+(?=[\t;|,]|$)')


class Row(NamedTuple):
    line: int
    text: list[str]  # the cells that were asked for, as typed
    rest: str  # the other cells, still joined by the separator


class CsvTable:
    """The rows of a CSV file below its title and header. Columns go by position, rows by line number."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._packed: tuple[str, int, int] | None = None  # the separator, column and count of pixels in one cell
        preview = list(islice(self._lines(), PREVIEW_LINES))
        if not preview:
            raise ValueError("the file is empty")
        if packed := _packed_cell([line for _, line in preview]):
            self._packed = packed
            preview = list(islice(self._lines(), PREVIEW_LINES))
        counts = {mark: max(line.count(mark) for _, line in preview[-2:]) for mark in SEPARATORS}
        self.separator = next((m for m in SEPARATORS if counts[m] and 3 * counts[m] >= max(counts.values())), ",")

        # np.savetxt starts its header with "# ", and spreadsheets pad a title with separators.
        rows = [(number, self._cells(number, line.removeprefix("# ").rstrip(SEPARATORS))) for number, line in preview]
        widest = max(len(cells) for _, cells in rows)
        limits.check_limit(widest, limits.MAX_COLUMNS, "columns")
        top_line, top_cells = next(row for row in rows if not _is_title(row[1], widest))
        self.width = len(top_cells)
        self.header = top_cells if _is_header(top_cells) else None
        if _is_renamed_row(top_cells):
            self.header = [cell and f"column{column}" for column, cell in enumerate(top_cells)]
        self._first_line = top_line + (self.header is not None)
        next(islice(self.rows([]), 1, None), None)  # a ragged top must not pass for a wrong number of pixels

    def drop_header(self) -> None:
        """For a first row of words that turns out to be data."""
        self.header, self._first_line = None, self._first_line - 1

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
                    yield number, self._unpacked(line.rstrip(" \n"))
        finally:
            if not text.closed:
                text.detach()  # or the wrapper would close the stream

    def _unpacked(self, line: str) -> str:
        """With a column for each pixel, where the file has them all in one cell."""
        if self._packed is None:
            return line
        separator, column, count = self._packed
        if match := _PACKED.search(line):
            return line[: match.start()] + separator.join(match[1].split()) + line[match.end() :]
        cells = line.split(separator)
        if column < len(cells) and re.match(r'[ "]*[^\W\d]', cells[column]):
            cells[column] = separator.join(f"pixel{index}" for index in range(count))
        return separator.join(cells)

    def _cells(self, number: int, line: str) -> list[str]:
        try:
            reader = csv.reader([line], delimiter=self.separator, skipinitialspace=self.separator != " ", strict=True)
            return [cell.strip() for cell in next(reader)]
        except csv.Error as error:
            raise ValueError(f"line {number}: a quotation mark is out of place or a cell is huge ({error})") from error


def text_frame(cells_by_line: dict[int, list[str]], columns: Sequence[int]) -> pd.DataFrame:
    return pd.DataFrame(list(cells_by_line.values()), index=list(cells_by_line), columns=list(columns), dtype=object)


def _packed_cell(lines: list[str]) -> tuple[str, int, int] | None:
    """The separator, the column and its count of numbers, if the last lines have one such cell beside others."""
    found = set()
    for line in lines[1:][-2:] or lines:
        if not (match := _PACKED.search(line)):
            return None
        before, after = line[: match.start()], line[match.end() :]
        if not (before or after or re.fullmatch(r'"?[^\W\d]+"?', lines[0])) or _PACKED.search(after):
            return None
        separator = before[-1:] or after[:1] or ","
        found.add((separator, before.count(separator), len(match[1].split())))
    return max(found) if len({each[:2] for each in found}) == 1 else None


def _is_renamed_row(cells: list[str]) -> bool:
    """pandas takes a first row of pixels for names, and makes 0, 0, 0 distinct as 0, 0.1, 0.2."""
    seen, renamed = Counter[str](), 0
    for cell in cells:
        value, _, count = cell.rpartition(".")
        if seen[value] and count == str(seen[value]):
            seen[value] += 1
            renamed += 1
        seen[cell] += 1
    return renamed > 1 and len(set(cells)) == len(cells) and 4 * renamed > sum("." in cell for cell in cells) * 3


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
