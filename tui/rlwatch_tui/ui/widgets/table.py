"""A list in columns. Those that matter least are left out in a narrow pane."""

from collections.abc import Sequence
from typing import NamedTuple

from rich.cells import cell_len

from rlwatch_tui.runs.snapshot import Metric
from rlwatch_tui.text.formatting import count
from rlwatch_tui.ui.lines import GAP, Line, Span, boxed, pad, shorten, wrap
from rlwatch_tui.ui.names import shorten_among
from rlwatch_tui.ui.plot.sparkline import sparkline
from rlwatch_tui.ui.widgets.rows import Rows
from rlwatch_tui.views.charts.chart import Trace, Trouble
from rlwatch_tui.views.charts.columns import Steps
from rlwatch_tui.views.charts.x_axis import XAxis

_MARK_WIDTH, _GAP_WIDTH = 3, 2


class Column(NamedTuple):
    heading: str
    # `name` is cut in the middle, `prose` at a word; a `number` is never cut. A `picture` and
    # prose take the room that is left.
    kind: str = "number"
    # Columns are dropped in order of this, the highest first.
    expendable: int = 0
    least: int = 0
    most: int = 200
    # If it is left out, the frame counts it under this name.
    noun: str = ""


class Spark(NamedTuple):
    metric: Metric
    steps: Steps
    style: str = "line"
    troubles: tuple[Trouble, ...] = ()


class Timeline(NamedTuple):
    """A stretch of steps, drawn to the scale of the whole run."""

    part: Steps
    whole: Steps
    style: str


Cell = Span | Spark | Timeline


class Entry(NamedTuple):
    cells: tuple[Cell, ...]
    mark: str = " "


class Listing(NamedTuple):
    title: str
    columns: tuple[Column, ...]
    entries: tuple[Entry, ...]
    selected: int
    note: str = ""
    empty: str = ""
    # A long list gives only the entries around the selected one: so many come before and after.
    before: int = 0
    after: int = 0

    @property
    def length(self) -> int:
        return self.before + len(self.entries) + self.after


class Table(Rows[Listing]):
    def draw(self, value: Listing, width: int, height: int) -> list[Line]:
        self._framed = height >= 6
        inner, room = (width - 2, height - 2) if self._framed else (width, height)
        widths = _widths(value, inner - _MARK_WIDTH)
        self._headed = room > 2 and bool(value.entries) and any(c.heading for c in value.columns)
        lines: list[Line] = []
        names = {
            index: tuple(str(entry.cells[index][0]) for entry in value.entries)
            for index in widths
            if value.columns[index].kind == "name"
        }
        if self._headed:
            headings = tuple((column.heading, "dim") for column in value.columns)
            lines.append(_line(value.columns, widths, names, Entry(headings), selected=False))
        shown = self.visible_range(value.selected, room - len(lines), value.length)
        lines += [
            _line(value.columns, widths, names, entry, index == value.selected)
            for index, entry in enumerate(value.entries, value.before)
            if index in shown
        ]
        lines = lines or [
            [GAP, (line, "dim")] for line in wrap(value.empty, inner - 2, max(room, 1))
        ]
        if not self._framed:
            return lines
        below = value.length - shown.stop
        title: Line = [(shorten(value.title, width - 5), "strong")]
        hidden = [c.noun for i, c in enumerate(value.columns) if c.noun and i not in widths]
        more = [f"→ {count(len(hidden), hidden[0])}"] if hidden else []
        footnote = " · ".join(more + [f"↓ {below}"] * (below > 0))
        return boxed(lines + [[]] * (room - len(lines)), width, title, value.note, footnote)

    def index_at(self, x: int, y: int) -> int | None:
        index = self.top + y - self._framed - self._headed
        return index if self.value and self.top <= index < self.value.length else None


def _widths(value: Listing, room: int) -> dict[int, int]:
    def natural(index: int) -> int:
        column = value.columns[index]
        cells = (entry.cells[index] for entry in value.entries)
        texts = (cell[0] for cell in cells if isinstance(cell[0], str))
        wanted = column.most if column.kind == "picture" else max(map(cell_len, texts), default=0)
        return min(max(wanted, len(column.heading)), column.most)

    wanted = {index: natural(index) for index in range(len(value.columns))}
    widths = {i: min(value.columns[i].least or w, w) for i, w in wanted.items()}
    while len(widths) > 1 and sum(widths.values()) + _GAP_WIDTH * len(widths) - 1 > room:
        del widths[max(widths, key=lambda index: (value.columns[index].expendable, index))]
    spare = room - sum(widths.values()) - _GAP_WIDTH * len(widths) + 1
    for index in sorted(widths, key=lambda index: value.columns[index].kind == "picture"):
        grown = min(wanted[index] - widths[index], spare)
        widths[index], spare = max(widths[index] + grown, 0), spare - grown
    return widths


def _line(
    columns: Sequence[Column],
    widths: dict[int, int],
    names: dict[int, tuple[str, ...]],
    entry: Entry,
    selected: bool,
) -> Line:
    line: Line = [("▸" if selected else " ", "accent"), (entry.mark, "accent"), GAP]
    # The cell that says which entry this is.
    kinds = [column.kind for column in columns]
    label = next((kinds.index(kind) for kind in ("name", "prose") if kind in kinds), 0)
    for index, width in widths.items():
        cell, kind = entry.cells[index], columns[index].kind
        if isinstance(cell, Spark):
            trace = Trace(cell.metric, cell.style, troubles=cell.troubles)
            line += sparkline(trace, cell.steps, width)[0]
        elif isinstance(cell, Timeline):
            line += _timeline(cell, width)
        else:
            text, style = cell
            text = (
                shorten_among(text, names[index], width) if kind == "name" else shorten(text, width)
            )
            style = "current" if selected and index == label else style
            line.append((text.rjust(width) if kind == "number" else pad(text, width), style))
        line.append((" " * _GAP_WIDTH, ""))
    return line[:-1]


def _timeline(cell: Timeline, width: int) -> Line:
    axis = XAxis(*cell.whole)
    start, end = (min(max(axis.column(step, width), 0), width - 1) for step in cell.part)
    bar = "▲" + "━" * (end - start)
    return [
        ("─" * start, "border"),
        (bar, cell.style),
        ("─" * (width - start - len(bar)), "border"),
    ]
