"""Each metric's latest value and sparkline."""

from typing import NamedTuple

from rich.cells import cell_len

from rlwatch_tui.ui.lines import GAP, Line, boxed, more_below, pad, side_by_side, split_evenly
from rlwatch_tui.ui.names import shorten_among
from rlwatch_tui.ui.plot.sparkline import sparkline
from rlwatch_tui.ui.widgets.panel import Rows
from rlwatch_tui.views import labels
from rlwatch_tui.views.charts.chart import Trace
from rlwatch_tui.views.charts.columns import Steps
from rlwatch_tui.views.charts.spans import WHOLE_RUN

_COLUMN_WIDTH = 34
_VALUE_WIDTH = 7
_USUAL_LABEL_WIDTH = 13
_MIN_FRAMED_HEIGHT = 4
# From this height, each sparkline is two lines high.
_MIN_HEIGHT_FOR_TALL_ENTRIES = 28


class Metrics(NamedTuple):
    traces: tuple[Trace, ...]
    selected: int
    # How many at the top are pinned.
    pinned: int
    steps: Steps
    caption: str
    footnote: str
    framed: bool


class MetricList(Rows[Metrics]):
    # As it was last drawn, which the mouse needs.
    _frame = 0
    _columns = 1
    _entry_height = 1
    _entries_per_column = 0

    def draw(self, value: Metrics, width: int, height: int) -> list[Line]:
        if not value.framed or height < _MIN_FRAMED_HEIGHT:
            self._frame = 0
            caption: list[Line] = []
            if height >= _MIN_FRAMED_HEIGHT or value.caption != WHOLE_RUN:
                caption = [[(f"{value.caption} ".rjust(width), "dim")]][: height - 1]
            columns = max(width // _COLUMN_WIDTH, 1)
            return self._rows(value, width, height - len(caption), columns) + caption
        self._frame = 1
        rows = self._rows(value, width - 2, height - 2, columns=1)
        more = more_below(len(value.traces) - self.top - self._entries_per_column)
        footnote = labels.dotted((value.footnote, more))
        if len(footnote) + 6 > width:
            footnote = more
        return boxed(rows, width, [("metrics", "strong")], value.caption, footnote)

    def index_at(self, x: int, y: int) -> int | None:
        row = (y - self._frame) // self._entry_height
        column = x * self._columns // self.size.width
        index = self.top + column * self._entries_per_column + row
        if self.value and 0 <= row < self._entries_per_column and index < len(self.value.traces):
            return index
        return None

    def _rows(self, value: Metrics, width: int, height: int, columns: int) -> list[Line]:
        self._columns = columns
        self._entry_height = 2 if height >= _MIN_HEIGHT_FOR_TALL_ENTRIES else 1
        per_column = height // self._entry_height
        self._entries_per_column = per_column
        shown = self.visible_range(value.selected, columns * per_column, len(value.traces))
        blocks = []
        for column, column_width in enumerate(split_evenly(width, columns)):
            indexes = shown[column * per_column : (column + 1) * per_column]
            rows = self._column(value, indexes, column_width)
            blank: Line = [(" " * column_width, "")]
            blocks.append(rows + [blank] * (height - len(rows)))
        return side_by_side(blocks)

    def _column(self, value: Metrics, indexes: range, width: int) -> list[Line]:
        names = tuple(trace.metric.label for trace in value.traces)
        longest = max((cell_len(names[index]) for index in indexes), default=0)
        label_width = min(longest, max(width // 2 - 3, min(width - 12, _USUAL_LABEL_WIDTH), 4))
        spark_width = width - label_width - _VALUE_WIDTH - 5
        rows: list[Line] = []
        for index in indexes:
            words = _mark_name_and_value(value, index, names, label_width)
            if spark_width >= 2:
                trace = value.traces[index]
                *upper, lowest = sparkline(trace, value.steps, spark_width, self._entry_height)
                indent = (" " * (width - spark_width - 1), "")
                rows += [[indent, *row, GAP] for row in upper]
                rows.append([*words, GAP, *lowest, GAP])
            elif spark_width >= -2:
                rows.append([*words, (" " * (spark_width + 2), "")])
            else:
                # Not even the value fits.
                rows.append(words[:3])
        return rows


def _mark_name_and_value(
    value: Metrics, index: int, names: tuple[str, ...], label_width: int
) -> Line:
    trace = value.traces[index]
    latest = labels.latest(trace.metric).rjust(_VALUE_WIDTH)
    room = max(label_width + _VALUE_WIDTH - len(latest), 0)
    name = pad(shorten_among(names[index], names, room), room)
    style = trace.troubles[-1].style if trace.troubles else trace.style
    if index == value.selected:
        return [("▸", style), GAP, (name, "current"), GAP, (latest, "strong")]
    mark = " "
    if trace.troubles:
        mark = "!"
    elif index < value.pinned:
        mark = "•"
    return [(mark, style), GAP, (name, ""), GAP, (latest, "")]
