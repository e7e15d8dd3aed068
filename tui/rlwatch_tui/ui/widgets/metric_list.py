"""Each metric's latest value and sparkline."""

from dataclasses import dataclass

from rich.cells import cell_len

from rlwatch_tui import phrases
from rlwatch_tui.snapshot import Metric
from rlwatch_tui.ui.lines import GAP, Line, boxed, pad, shorten_name, side_by_side, split_evenly
from rlwatch_tui.ui.plot.columns import Steps
from rlwatch_tui.ui.plot.sparkline import sparkline
from rlwatch_tui.ui.widgets.panel import Panel

_COLUMN_WIDTH = 34
_VALUE_WIDTH = 7
_TALL_FROM = 28
_USUAL_LABEL = 13
_MARKS = {"warning": "!", "critical": "!"}


@dataclass(frozen=True)
class Listing:
    metrics: tuple[Metric, ...]
    styles: tuple[str, ...]
    selected: int
    steps: Steps
    caption: str
    footnote: str
    framed: bool


class MetricList(Panel[Listing]):
    def __init__(self) -> None:
        super().__init__()
        self._top = 0

    def draw(self, value: Listing, width: int, height: int) -> list[Line]:
        if value.framed and height >= 4:
            rows = self._rows(value, width - 2, height - 2, columns=1)
            below = len(value.metrics) - self._top - (height - 2) // _lines_a_metric(height - 2)
            footnote = " · ".join(filter(None, (value.footnote, f"↓ {below}" * (below > 0))))
            footnote = footnote if len(footnote) + 6 <= width else f"↓ {below}" * (below > 0)
            return boxed(rows, width, [("metrics", "strong")], value.caption, footnote)
        return self._rows(value, width, height, columns=max(width // _COLUMN_WIDTH, 1))

    def _rows(self, value: Listing, width: int, height: int, columns: int) -> list[Line]:
        tall = _lines_a_metric(height)
        a_column = height // tall
        room = columns * a_column
        self._top = min(max(self._top, value.selected - room + 1), value.selected)
        self._top = max(min(self._top, len(value.metrics) - room), 0)
        blocks = []
        for column, wide in enumerate(split_evenly(width, columns)):
            start = self._top + column * a_column
            indexes = range(start, min(start + a_column, len(value.metrics)))
            longest = max((cell_len(value.metrics[index].label) for index in indexes), default=0)
            label_width = min(longest, max(wide // 2 - 3, min(wide - 12, _USUAL_LABEL), 4))
            rows = [line for i in indexes for line in _entry(value, i, wide, label_width, tall)]
            blocks.append(rows + [[(" " * wide, "")]] * (height - len(rows)))
        return side_by_side(blocks)


def _lines_a_metric(height: int) -> int:
    return 2 if height >= _TALL_FROM else 1


def _entry(value: Listing, index: int, width: int, label_width: int, tall: int) -> list[Line]:
    metric, style, selected = value.metrics[index], value.styles[index], index == value.selected
    latest = phrases.latest(metric).rjust(_VALUE_WIDTH)
    room = label_width + _VALUE_WIDTH - len(latest)
    spark_width = width - label_width - _VALUE_WIDTH - 5
    line: Line = [
        ("▸" if selected else _MARKS.get(style, " "), style),
        GAP,
        (pad(shorten_name(metric.label, room), room), "title" if selected else ""),
        GAP,
        (latest, "strong" if selected else ""),
    ]
    if spark_width < 2:
        return [[*line, (" " * (spark_width + 2), "")] if spark_width >= -2 else line[:3]]
    *upper, lowest = sparkline(metric, value.steps, spark_width, style, tall)
    indent = " " * (width - spark_width - 1)
    return [*([(indent, ""), *row, GAP] for row in upper), [*line, GAP, *lowest, GAP]]
