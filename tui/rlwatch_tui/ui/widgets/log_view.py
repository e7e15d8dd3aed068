"""The lines of a console log, wrapped, from some line on or at their end."""

from typing import NamedTuple

from rich.cells import chop_cells

from rlwatch_tui.ui.lines import Line, boxed, shorten_name
from rlwatch_tui.ui.widgets.panel import Panel
from rlwatch_tui.ui.widgets.prose import highlighted
from rlwatch_tui.views.console import shown

_FRAMED_FROM = 6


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
        is_framed = height >= _FRAMED_FROM
        inner, room = (width - 2, height - 2) if is_framed else (width, height)
        rows: list[str] = []
        numbers = range(len(value.lines))
        for number in reversed(numbers) if value.top is None else numbers[value.top :]:
            pieces = chop_cells(shown(value.lines, number), max(inner, 2))
            rows = [*pieces, *rows] if value.top is None else [*rows, *pieces]
            self.first_shown = number if value.top is None else value.top
            if len(rows) >= room:
                break
        rows = rows[max(len(rows) - room, 0) :] if value.top is None else rows[:room]
        lines: list[Line] = [[(row, "")] for row in rows]
        if value.sought:
            lines = [highlighted(line, value.sought) for line in lines]
        if not is_framed:
            return lines
        title: Line = [(shorten_name(value.title, width // 2), "strong")]
        return boxed(lines + [[]] * (room - len(lines)), width, title, value.note)
