"""Rows that are printed as a list or a table under a line that names the step."""

import re

from rlwatch_tui.sources.formats.console.lines import Line
from rlwatch_tui.sources.formats.console.numbers import PRINTED_NUMBER
from rlwatch_tui.sources.formats.console.rows import (
    PAIR,
    WRAPPER,
    PrintedRow,
    counted_fields,
    counts_in,
    letters,
    may_name_a_metric,
    named_steps,
    pairs_in,
    printed_row,
)
from rlwatch_tui.text.patterns import pattern
from rlwatch_tui.trainers.keys import evaluation_key
from rlwatch_tui.trainers.spelling import names_a_metric

# The style of such a row begins with this, and ends with its items' marker.
BLOCK = "block"

_ITEM = pattern(
    r"\s*(?P<bullet>[•*-]?)\s*\{?(?P<quote>['\"]?)(?P<key>[A-Za-z][^:='\"│|]{0,100}?)['\"]?\s*[:=]\s*"
    rf"{WRAPPER}\"?(?P<value>{PRINTED_NUMBER})(?:[^:=]{{0,24}})$"
)
_CELL_NUMBER = pattern(PRINTED_NUMBER)
_BORDER = pattern(r"[\s─━═┼├┤╒╤╕╞╪╡┌┬┐┏┳┓┡╇┩+|:=-]+")
_AFTER_THE_STEP = pattern(r"(?i)\W*(?:done|metrics|stats|summary|results|completed?)?\W*")
_EVALUATION_TITLE = pattern(r"(?i)\b(?:validation|eval|evaluation)\b.*:$")
# In YAML, a name alone opens a table of the lines that are indented further.
_TABLE_NAME = pattern(r"( *)([a-z][\w./@-]{0,60}):")
_DECORATION = pattern(r"^[^\w│{'\"]+")
_MAX_LINE_LENGTH = 2000
_MAX_ITEMS = 5000


class Blocks:
    """Each unbroken run of items under a heading is given as one row of that heading's step."""

    def __init__(self) -> None:
        # The heading's line, and the step in it.
        self._heading: tuple[Line, re.Match[str]] | None = None
        self._items: dict[str, object] = {}
        # The bullet, quote or table edge that the items begin with.
        self._marker = ""
        self._in_evaluation = False
        # The YAML tables that are open, each as its indent and its name.
        self._tables: list[tuple[int, str]] = []

    @property
    def is_open(self) -> bool:
        return bool(self._items)

    def add_line(self, line: Line, known_heading: str | None) -> list[PrintedRow]:
        """Returns the rows that this line ends.

        Once the letters of the trainer's heading are known, other headings are only text: a
        model writes "Step 2:" too.
        """
        text = line.text
        if len(text) > _MAX_LINE_LENGTH:
            return self.close()
        if step := _step_in_heading(text):
            rows = self.close()
            if known_heading in (None, letters(text)):
                self._heading = (line, step)
                self._in_evaluation = False
                self._tables = []
            return rows
        if self._heading is None or (text and _BORDER.fullmatch(text)):
            return []
        indent = len(text) - len(text.lstrip())
        self._tables = [(column, name) for column, name in self._tables if column < indent]
        if table := _TABLE_NAME.fullmatch(text):
            self._tables.append((indent, table[2]))
            return []
        marker, items = _items_in(text)
        if not items:
            rows = self.close()
            self._in_evaluation = bool(_EVALUATION_TITLE.search(text))
            return rows
        rows = []
        if marker != self._marker or len(self._items) > _MAX_ITEMS:
            rows += self.close()
        self._marker = marker
        self._add_items(items)
        if text.endswith("}"):
            rows += self.close()
        return rows

    def close(self) -> list[PrintedRow]:
        """End the current row, and return it if there is one."""
        items = self._items
        self._items = {}
        if not (items and self._heading):
            return []
        line, step = self._heading
        return [
            printed_row(counted_fields(items, step), BLOCK + self._marker, line.writer, line.text)
        ]

    def _add_items(self, items: list[tuple[str, str]]) -> None:
        tables = [name for _, name in self._tables]
        for name, value in items:
            key = "/".join((*tables, name))
            if self._in_evaluation:
                key = evaluation_key(key)
            self._items.setdefault(key, value)


class NextLines:
    """Pairs on the lines right after a line that has a step and pairs of its own."""

    def __init__(self) -> None:
        # The line with the step, and whether it was a row by itself.
        self._first: tuple[Line, bool] | None = None

    def add_line(self, line: Line, is_row: bool) -> list[PrintedRow]:
        """Returns the row that this line adds to the step before it, if it adds one."""
        first = self._first
        self._first = (line, is_row)
        if first is None or is_row or not may_name_a_metric(line.text):
            return []
        first_line, first_is_row = first
        counts = counts_in(first_line.text)
        if not counts or first_line.writer != line.writer or named_steps(line.text):
            return []
        count, style = counts[0]
        first_pairs = pairs_in(first_line.text, count.end())
        prefix = first_line.text[: count.start()]
        pairs = _leading_pairs(_after_prefix(line.text[:_MAX_LINE_LENGTH], prefix))
        if not (first_pairs and any(map(names_a_metric, pairs))):
            return []
        self._first = (first_line, True)
        if not first_is_row:
            pairs = {**first_pairs, **pairs}
        return [printed_row(counted_fields(pairs, count), style, line.writer, prefix)]

    def reset(self) -> None:
        self._first = None


def _after_prefix(text: str, prefix: str) -> str:
    """A line without the logger's prefix that the line before it had, and without any bullet."""
    if letters(prefix) and letters(text[: len(prefix)]) == letters(prefix):
        text = text[len(prefix) :]
    return _DECORATION.sub("", text)


def _step_in_heading(text: str) -> re.Match[str] | None:
    """The last step that a line names, if nothing of substance follows it."""
    steps = named_steps(text)
    if steps and _AFTER_THE_STEP.fullmatch(text, steps[-1].end()):
        return steps[-1]
    return None


def _items_in(text: str) -> tuple[str, list[tuple[str, str]]]:
    """The marker that a line's items begin with, and each item's name and value."""
    if text.lstrip().startswith(("│", "|")):
        return "|", _items_in_table_row(text)
    item = _ITEM.match(text)
    if not item:
        return "", list(_leading_pairs(text).items())
    return item["bullet"] + item["quote"], [(item["key"], item["value"])]


def _leading_pairs(text: str) -> dict[str, str]:
    """The pairs of a line that begins with one."""
    text = text.lstrip()
    return pairs_in(text) if PAIR.match(text) else {}


def _items_in_table_row(text: str) -> list[tuple[str, str]]:
    cells = [cell.strip() for cell in re.split("[│|]", text)[1:-1]]
    if len(cells) % 2:
        return []
    pairs = [pair for pair in zip(cells[::2], cells[1::2], strict=True) if any(pair)]
    if all(name and _CELL_NUMBER.fullmatch(value) for name, value in pairs):
        return pairs
    return []
