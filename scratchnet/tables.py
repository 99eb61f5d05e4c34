"""Plain-text tables."""

import re
from collections.abc import Sequence


def text_table(rows: Sequence[Sequence[str]], align: str) -> str:
    """The first row is the header. `align` has "<" or ">" for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, align, widths, strict=True)).rstrip()
        for row in rows
    ]
    lines.insert(1, "-" * (sum(widths) + 2 * (len(widths) - 1)))
    return "\n".join(lines)


def inert(cell: object) -> object:
    """A cell that no spreadsheet would run as a formula. A leading apostrophe is how they mark text."""
    if isinstance(cell, str) and re.match(r"\s*[=+\-@]", cell) and not re.fullmatch(r"[-+]\d+(\.\d+)?", cell):
        return f"'{cell}"
    return cell
