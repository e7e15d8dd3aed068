"""The lines of a console log, wrapped, from some line on or at their end."""

import re
from itertools import cycle
from typing import NamedTuple

from rich.cells import chop_cells

from rlwatch_tui.ui.lines import Line, boxed, padded, shorten_name
from rlwatch_tui.ui.widgets.panel import Panel
from rlwatch_tui.views.console import shown

_MIN_FRAMED_HEIGHT = 6


class LogPage(NamedTuple):
    lines: list[str]
    # The first line shown; None to follow the end.
    top: int | None
    title: str
    note: str
    sought: str = ""


class LogView(Panel[LogPage]):
    # The first line on the screen, from which scrolling starts.
    first_shown = 0

    def draw(self, value: LogPage, width: int, height: int) -> list[Line]:
        if height < _MIN_FRAMED_HEIGHT:
            return self._body(value, width, height)
        body = padded(self._body(value, width - 2, height - 2), height - 2)
        title: Line = [(shorten_name(value.title, width // 2), "strong")]
        return boxed(body, width, title, value.note)

    def _body(self, value: LogPage, width: int, height: int) -> list[Line]:
        width = max(width, 2)
        if value.top is None:
            rows = self._last_rows(value.lines, width, height)
        else:
            rows = self._rows_from(value.top, value.lines, width, height)
        return [_highlighted(row, value.sought) for row in rows]

    def _last_rows(self, lines: list[str], width: int, height: int) -> list[str]:
        rows: list[str] = []
        for number in reversed(range(len(lines))):
            rows = chop_cells(shown(lines, number), width) + rows
            self.first_shown = number
            if len(rows) >= height:
                break
        return rows[max(len(rows) - height, 0) :]

    def _rows_from(self, top: int, lines: list[str], width: int, height: int) -> list[str]:
        self.first_shown = top
        rows: list[str] = []
        for number in range(top, len(lines)):
            rows += chop_cells(shown(lines, number), width)
            if len(rows) >= height:
                break
        return rows[:height]


def _highlighted(row: str, sought: str) -> Line:
    if not sought:
        return [(row, "")]
    parts = re.split(f"({re.escape(sought)})", row, flags=re.IGNORECASE)
    return list(zip(parts, cycle(("", "match"))))
