"""A list in columns. Those that matter least are left out in a narrow pane."""

from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

from rich.cells import cell_len

from rlwatch_tui.runs.snapshot import Metric
from rlwatch_tui.text.formatting import count
from rlwatch_tui.ui.lines import GAP, Line, Span, boxed, more_below, pad, padded, shorten, wrap
from rlwatch_tui.ui.names import shorten_among
from rlwatch_tui.ui.plot.sparkline import sparkline
from rlwatch_tui.ui.widgets.panel import Rows
from rlwatch_tui.views.charts.chart import Trace, Trouble
from rlwatch_tui.views.charts.columns import Steps
from rlwatch_tui.views.charts.x_axis import XAxis
from rlwatch_tui.views.labels import dotted

# A lower table is drawn without its frame.
MIN_FRAMED_HEIGHT = 6
# The frame and the headings.
TABLE_EDGE_LINES = 3
_MARK_WIDTH = 3
_GAP_WIDTH = 2


class Content(Enum):
    # Aligned to the right.
    NUMBER = "number"
    WORD = "word"
    # Cut in the middle.
    NAME = "name"
    # Cut at the end of a word.
    PROSE = "prose"
    # A sparkline or a timeline, which takes the room that is left.
    PICTURE = "picture"


class Column(NamedTuple):
    heading: str
    content: Content = Content.NUMBER
    # Columns are dropped in order of this, the highest first.
    expendable: int = 0
    # With none, it is shown at its full width or not at all.
    min_width: int = 0
    max_width: int = 200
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
BLANK_CELL: Span = ("", "")


class Entry(NamedTuple):
    cells: tuple[Cell, ...]
    mark: str = " "


class Listing(NamedTuple):
    title: str
    columns: tuple[Column, ...]
    entries: tuple[Entry, ...]
    selected: int
    note: str = ""
    # What to say if there are no entries.
    empty: str = ""
    # A long list gives only the entries around the selected one: so many come before and after.
    before: int = 0
    after: int = 0
    # Unset while the selection is in another table. `selected` is then only kept in view.
    has_selection: bool = True

    @property
    def length(self) -> int:
        return self.before + len(self.entries) + self.after


class Table(Rows[Listing]):
    # The lines above the first entry.
    _lines_above = 0

    def draw(self, value: Listing, width: int, height: int) -> list[Line]:
        frame = 1 if height >= MIN_FRAMED_HEIGHT else 0
        inner = width - 2 * frame
        room = height - 2 * frame
        layout = _Layout(value, inner - _MARK_WIDTH)
        lines: list[Line] = []
        if room > 2 and value.entries and any(column.heading for column in value.columns):
            headings = tuple((column.heading, "dim") for column in value.columns)
            lines.append(layout.line(Entry(headings), is_selected=False))
        self._lines_above = frame + len(lines)
        shown = self.visible_range(value.selected, room - len(lines), value.length)
        for index, entry in enumerate(value.entries, value.before):
            if index in shown:
                lines.append(layout.line(entry, value.has_selection and index == value.selected))
        if not lines:
            lines = [[GAP, (line, "dim")] for line in wrap(value.empty, inner - 2, max(room, 1))]
        if not frame:
            return lines
        title: Line = [(shorten(value.title, width - 5), "strong")]
        footnote = dotted((layout.left_out(), more_below(value.length - shown.stop)))
        return boxed(padded(lines, room), width, title, value.note, footnote)

    def index_at(self, x: int, y: int) -> int | None:
        index = self.top + y - self._lines_above
        if self.value and self.top <= index < self.value.length:
            return index
        return None

    def share_height(self, with_charts: bool, screen_height: int) -> None:
        """Above charts it is as high as its entries, up to half the screen. Alone, it fills it."""
        if with_charts and self.value:
            wanted = max(self.value.length + TABLE_EDGE_LINES, MIN_FRAMED_HEIGHT)
            self.styles.height = min(wanted, screen_height // 2 - 1)
        else:
            self.styles.height = "1fr"


class _Layout:
    """The columns of a listing that fit a width."""

    def __init__(self, listing: Listing, room: int) -> None:
        self._columns = listing.columns
        self._widths = _widths(listing, room)
        self._label_column = _label_column(listing.columns)
        # All the names in each column of names, so that no two are shortened alike.
        self._names: dict[int, tuple[str, ...]] = {}
        for index in self._widths:
            if self._columns[index].content is Content.NAME:
                self._names[index] = tuple(str(entry.cells[index][0]) for entry in listing.entries)

    def line(self, entry: Entry, is_selected: bool) -> Line:
        line: Line = [("▸" if is_selected else " ", "accent"), (entry.mark, "accent"), GAP]
        for index, width in self._widths.items():
            cell = entry.cells[index]
            if isinstance(cell, Spark):
                trace = Trace(cell.metric, cell.style, troubles=cell.troubles)
                line += sparkline(trace, cell.steps, width)[0]
            elif isinstance(cell, Timeline):
                line += _timeline(cell, width)
            else:
                text, style = cell
                if is_selected and index == self._label_column:
                    style = "current"
                line.append((self._fitted(text, index, width), style))
            line.append((" " * _GAP_WIDTH, ""))
        return line[:-1]

    def left_out(self) -> str:
        dropped = (each for index, each in enumerate(self._columns) if index not in self._widths)
        nouns = [column.noun for column in dropped if column.noun]
        return f"→ {count(len(nouns), nouns[0])}" if nouns else ""

    def _fitted(self, text: str, index: int, width: int) -> str:
        content = self._columns[index].content
        if content is Content.NAME:
            return pad(shorten_among(text, self._names[index], width), width)
        if content is Content.NUMBER:
            return shorten(text, width).rjust(width)
        return pad(shorten(text, width), width)


def _label_column(columns: Sequence[Column]) -> int:
    """The one that says which entry a line is."""
    contents = [column.content for column in columns]
    for content in (Content.NAME, Content.PROSE):
        if content in contents:
            return contents.index(content)
    return 0


def _widths(listing: Listing, room: int) -> dict[int, int]:
    """By the index of each column that is kept."""
    columns = listing.columns
    wanted = [_full_width(listing, index) for index in range(len(columns))]
    widths = {}
    for index, column in enumerate(columns):
        widths[index] = min(column.min_width or wanted[index], wanted[index])

    def spare() -> int:
        return room + 1 - sum(widths.values()) - _GAP_WIDTH * len(widths)

    while len(widths) > 1 and spare() < 0:
        del widths[max(widths, key=lambda index: (columns[index].expendable, index))]
    left = spare()
    for index in sorted(widths, key=lambda index: columns[index].content is Content.PICTURE):
        growth = min(wanted[index] - widths[index], left)
        widths[index] = max(widths[index] + growth, 0)
        left -= growth
    return widths


def _full_width(listing: Listing, index: int) -> int:
    column = listing.columns[index]
    if column.content is Content.PICTURE:
        return column.max_width
    cells = (entry.cells[index] for entry in listing.entries)
    widest = max((cell_len(cell[0]) for cell in cells if isinstance(cell[0], str)), default=0)
    return min(max(widest, len(column.heading)), column.max_width)


def _timeline(cell: Timeline, width: int) -> Line:
    axis = XAxis(*cell.whole)
    start, end = (min(max(axis.column(step, width), 0), width - 1) for step in cell.part)
    bar = "▲" + "━" * (end - start)
    return [
        ("─" * start, "border"),
        (bar, cell.style),
        ("─" * (width - start - len(bar)), "border"),
    ]
