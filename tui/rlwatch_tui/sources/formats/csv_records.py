"""Cutting CSV into records, of which one may span lines, and a record into cells."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache

DELIMITERS = ",;\t"
_NEWLINES = (b"\n", b"\r")
# So many of the lines after an open quote are tried for being rows of their own.
_LINES_TRIED = 3


def cells_of(record: str, delimiter: str, quoting: bool = True) -> list[str]:
    if not quoting or '"' not in record:
        return [cell.strip() for cell in record.split(delimiter)]
    try:
        row = next(csv.reader([record], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []
    return [cell.strip() for cell in row]


def has_open_quote(record: bytes, delimiter: str) -> bool:
    """Whether it ends inside a quoted cell. A quote opens one only at the cell's start."""
    return b'"' in record and not _whole_cells(delimiter).fullmatch(record)


def records_in(
    data: bytes, delimiter: Callable[[], str], is_row: Callable[[bytes], bool]
) -> Iterator[bytes]:
    """The whole records at the start of the data.

    A quoted cell runs on to its closing quote. But if its line is a row as it stands, and so is one
    of the next, the quote is a stray one.
    """
    lines = data.splitlines(keepends=True)
    if lines and not lines[-1].endswith(_NEWLINES):
        lines.pop()
    start = 0
    while start < len(lines):
        end = start + 1
        if has_open_quote(lines[start], delimiter()):
            closed_at = _end_of_quoted(lines, start, delimiter())
            swallowed = lines[end:closed_at][:_LINES_TRIED]
            if not (is_row(lines[start]) and any(map(is_row, swallowed))):
                if closed_at is None:
                    return
                end = closed_at
        yield b"".join(lines[start:end])
        start = end


def _end_of_quoted(lines: Sequence[bytes], start: int, delimiter: str) -> int | None:
    for index in range(start + 1, len(lines)):
        if b'"' in lines[index] and not has_open_quote(b'"' + lines[index], delimiter):
            return index + 1
    return None


@cache
def _whole_cells(delimiter: str) -> re.Pattern[bytes]:
    # As for `csv`, whatever follows a closing quote belongs to the same cell.
    cell = rf'(?: *"[^"]*(?:""[^"]*)*"(?!")|(?! *"))[^{delimiter}]*'
    return re.compile(rf"{cell}(?:{delimiter}{cell})*".encode())
