"""A plot in its frame, with its title, step axis and cursor."""

from rlwatch_tui.ui.lines import GAP, Line, edge, overwritten, shorten_name, width_of
from rlwatch_tui.ui.plot.canvas import DOTS_ACROSS
from rlwatch_tui.ui.plot.plot import Painted, paint_plot
from rlwatch_tui.ui.plot.step_axis import step_axis
from rlwatch_tui.views import labels
from rlwatch_tui.views.charts.chart import Chart

_LEAST_WIDTH, _LEAST_HEIGHT = 22, 4
# The two sides, and the gap after the labels.
_FRAME_WIDTH = 3


def draw_chart(chart: Chart, width: int, height: int) -> list[Line]:
    if width < _LEAST_WIDTH or height < _LEAST_HEIGHT:
        return [[(" " * width, "")] for _ in range(height)]
    border = "accent" if chart.selected else "border"
    painted = paint_plot(chart.plot, width - _FRAME_WIDTH, height - 2)
    steps, body = chart.plot.steps, painted.body
    if chart.cursor is not None and steps.first <= chart.cursor <= steps.last:
        cell = steps.column(chart.cursor, painted.width * DOTS_ACROSS) // DOTS_ACROSS
        body = [_with_cursor(line, cell) for line in body]
    side = ("│", border)
    corner = ("╰" + "─" * (width - painted.width - 2), border)
    return [
        _title(chart, painted, width, border),
        *(
            [side, (label, "dim"), GAP, *line, side]
            for label, line in zip(painted.labels, body, strict=True)
        ),
        [corner, *step_axis(steps, chart.marks, painted.width, border), ("╯", border)],
    ]


def step_at(chart: Chart, x: int, width: int, height: int) -> float | None:
    """The step under a column of the drawn chart."""
    if width < _LEAST_WIDTH or height < _LEAST_HEIGHT:
        return None
    inner = paint_plot(chart.plot, width - _FRAME_WIDTH, height - 2).width
    share = min(max((x - (width - 1 - inner)) / max(inner - 1, 1), 0), 1)
    first, last = chart.plot.steps
    return first + share * (last - first)


def _with_cursor(line: Line, cell: int) -> Line:
    under = "".join(text for text, _ in line)[cell]
    return overwritten(line, cell, ("│", "cursor") if under == " " else (under, "selected"))


def _title(chart: Chart, painted: Painted, width: int, border: str) -> Line:
    metric = chart.plot.traces[0].metric
    # With a cursor, or several runs, one latest value would mislead.
    has_one = chart.shows_latest and chart.cursor is None and chart.plot.raw
    latest = f" {labels.latest(metric)}" if has_one else ""
    name = shorten_name(metric.label, width - len(latest) - 5)
    title: Line = [(name, "title" if chart.selected else "strong"), (latest, "")]
    notes = list(filter(None, (labels.inferred_key(metric), chart.caption)))
    if painted.peak is not None:
        notes[:0] = [f"peak {labels.value(metric, painted.peak)}", "log"]
    while notes and width_of(title) + len(" · ".join(notes)) + 7 > width:
        notes.pop()
    return edge("╭╮", title, " · ".join(notes), width, border)
