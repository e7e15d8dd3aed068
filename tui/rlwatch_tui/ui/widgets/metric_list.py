"""Each metric's latest value and sparkline."""

from typing import NamedTuple

from rich.cells import cell_len

from rlwatch_tui.ui.lines import GAP, Line, boxed, pad, side_by_side, split_evenly
from rlwatch_tui.ui.names import shorten_among
from rlwatch_tui.ui.plot.sparkline import sparkline
from rlwatch_tui.ui.widgets.rows import Rows
from rlwatch_tui.views import labels
from rlwatch_tui.views.charts.chart import Trace
from rlwatch_tui.views.charts.columns import Steps

_COLUMN_WIDTH = 34
_VALUE_WIDTH = 7
_TALL_FROM = 28
_USUAL_LABEL = 13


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
    def draw(self, value: Metrics, width: int, height: int) -> list[Line]:
        self._framed = value.framed and height >= 4
        if not self._framed:
            return self._rows(value, width, height, columns=max(width // _COLUMN_WIDTH, 1))
        rows = self._rows(value, width - 2, height - 2, columns=1)
        below = len(value.traces) - self.top - self._a_column
        more = f"↓ {below}" * (below > 0)
        footnote = " · ".join(filter(None, (value.footnote, more)))
        footnote = footnote if len(footnote) + 6 <= width else more
        return boxed(rows, width, [("metrics", "strong")], value.caption, footnote)

    def index_at(self, x: int, y: int) -> int | None:
        row = (y - self._framed) // self._tall
        index = self.top + row + self._a_column * (x * self._columns // self.size.width)
        listed = self.value and 0 <= row < self._a_column and index < len(self.value.traces)
        return index if listed else None

    def _rows(self, value: Metrics, width: int, height: int, columns: int) -> list[Line]:
        self._tall, self._columns = 2 if height >= _TALL_FROM else 1, columns
        self._a_column = height // self._tall
        shown = self.visible_range(value.selected, columns * self._a_column, len(value.traces))
        blocks, names = [], tuple(trace.metric.label for trace in value.traces)
        for column, wide in enumerate(split_evenly(width, columns)):
            indexes = shown[column * self._a_column : (column + 1) * self._a_column]
            longest = max((cell_len(value.traces[i].metric.label) for i in indexes), default=0)
            label_width = min(longest, max(wide // 2 - 3, min(wide - 12, _USUAL_LABEL), 4))
            rows = [
                line
                for i in indexes
                for line in _entry(value, names, i, wide, label_width, self._tall)
            ]
            blocks.append(rows + [[(" " * wide, "")]] * (height - len(rows)))
        return side_by_side(blocks)


def _entry(
    value: Metrics, names: tuple[str, ...], index: int, width: int, label_width: int, tall: int
) -> list[Line]:
    trace, selected = value.traces[index], index == value.selected
    metric, style = trace.metric, trace.troubles[-1].style if trace.troubles else trace.style
    latest = labels.latest(metric).rjust(_VALUE_WIDTH)
    room = max(label_width + _VALUE_WIDTH - len(latest), 0)
    spark_width = width - label_width - _VALUE_WIDTH - 5
    mark = "▸" if selected else "!" if trace.troubles else "•" if index < value.pinned else " "
    line: Line = [
        (mark, style),
        GAP,
        (pad(shorten_among(metric.label, names, room), room), "current" if selected else ""),
        GAP,
        (latest, "strong" if selected else ""),
    ]
    if spark_width < 2:
        return [[*line, (" " * (spark_width + 2), "")] if spark_width >= -2 else line[:3]]
    *upper, lowest = sparkline(trace, value.steps, spark_width, tall)
    indent = " " * (width - spark_width - 1)
    return [*([(indent, ""), *row, GAP] for row in upper), [*line, GAP, *lowest, GAP]]
