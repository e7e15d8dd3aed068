"""Rows that are printed as a list or a table under a heading that names the step."""

import re

from rlwatch_tui.sources.formats.console.lines import Line
from rlwatch_tui.sources.formats.console.rows import (
    NUMBER,
    STEP,
    WRAPPER,
    Printed,
    letters,
    printed,
)
from rlwatch_tui.text.patterns import pattern
from rlwatch_tui.trainers.keys import evaluation_key

BLOCK = "block"

_ITEM = pattern(
    r"\s*(?P<bullet>[•*-]?)\s*\{?(?P<quote>['\"]?)(?P<key>[A-Za-z][^:='\"│|]{0,100}?)['\"]?\s*[:=]\s*"
    rf"{WRAPPER}\"?(?P<value>{NUMBER})(?:[^:=]{{0,24}})$"
)
_CELL_NUMBER = pattern(NUMBER)
_BORDER = pattern(r"[\s─━═┼├┤╒╤╕╞╪╡┌┬┐┏┳┓┡╇┩+|:=-]+")
_AFTER_THE_STEP = pattern(r"(?i)\W*(?:done|metrics|stats|summary|results|completed?)?\W*")
_EVALUATION_TITLE = pattern(r"(?i)\b(?:validation|eval|evaluation)\b.*:$")
# In YAML, a name alone opens a table of the lines that are indented further.
_TABLE_NAME = pattern(r"( *)([a-z][\w./@-]{0,60}):")
_LONGEST_LINE = 2000
_MOST_ITEMS = 5000


class Blocks:
    """Each unbroken run of items under a heading is given as one row of that heading's step."""

    def __init__(self) -> None:
        self._heading: tuple[Line, re.Match[str]] | None = None
        self._items: dict[str, object] = {}
        self._form = ""
        self._in_evaluation = False
        self._tables: list[tuple[int, str]] = []

    @property
    def is_open(self) -> bool:
        return bool(self._items)

    def see(self, line: Line, voices_heading: str | None) -> list[Printed]:
        """Once the log's own heading is known, others are text: a model writes "Step 2:" too."""
        text = line.text
        if len(text) > _LONGEST_LINE:
            return self.close()
        if heading := _heading_in(text):
            ended = self.close()
            if voices_heading in (None, letters(text)):
                self._heading, self._in_evaluation, self._tables = (line, heading), False, []
            return ended
        if self._heading is None or (text and _BORDER.fullmatch(text)):
            return []
        indent = len(text) - len(text.lstrip())
        self._tables = [table for table in self._tables if table[0] < indent]
        if table := _TABLE_NAME.fullmatch(text):
            self._tables.append((indent, table[2]))
            return []
        form, items = _items_in(text)
        if not items:
            ended = self.close()
            self._in_evaluation = bool(_EVALUATION_TITLE.search(text))
            return ended
        ended = self.close() if form != self._form or len(self._items) > _MOST_ITEMS else []
        self._form = form
        for name, value in items:
            key = "/".join((*(table for _, table in self._tables), name))
            self._items.setdefault(evaluation_key(key) if self._in_evaluation else key, value)
        return ended + self.close() if text.endswith("}") else ended

    def close(self) -> list[Printed]:
        items, self._items = self._items, {}
        if not (items and self._heading):
            return []
        line, step = self._heading
        fields = {**items, "step": step[1], "max_steps": step[2]}
        return [printed(fields, BLOCK + self._form, line, line.text)]


def _heading_in(text: str) -> re.Match[str] | None:
    """The last step that a line names, if nothing of substance follows it."""
    *_, last = None, *STEP.finditer(text)
    return last if last and _AFTER_THE_STEP.fullmatch(text, last.end()) else None


def _items_in(text: str) -> tuple[str, list[tuple[str, str]]]:
    """What sets a line's items off, and the items."""
    if text.lstrip().startswith(("│", "|")):
        cells = [cell.strip() for cell in re.split("[│|]", text)[1:-1]]
        pairs = [pair for pair in zip(cells[::2], cells[1::2], strict=False) if any(pair)]
        whole = all(key and _CELL_NUMBER.fullmatch(value) for key, value in pairs)
        return "|", pairs if whole and len(cells) % 2 == 0 else []
    item = _ITEM.match(text)
    return (item["bullet"] + item["quote"], [(item["key"], item["value"])]) if item else ("", [])
