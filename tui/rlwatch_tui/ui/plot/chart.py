"""A plot in its frame, with its title, step axis and cursor."""

from rlwatch_tui.ui.lines import GAP, Line, edge, overwritten, width_of
from rlwatch_tui.ui.names import shorten_among
from rlwatch_tui.ui.plot.canvas import cell_of
from rlwatch_tui.ui.plot.plot import Painted, paint_plot
from rlwatch_tui.ui.plot.step_axis import step_axis
from rlwatch_tui.views import labels
from rlwatch_tui.views.charts.chart import Chart
from rlwatch_tui.views.charts.x_axis import Unit

_LEAST_WIDTH, _LEAST_HEIGHT = 22, 4
# The two sides, and the gap after the labels.
_FRAME_WIDTH = 3


def draw_chart(chart: Chart, width: int, height: int, names: tuple[str, ...] = ()) -> list[Line]:
    """Its title is kept distinct from the `names` of the charts around it."""
    if width < _LEAST_WIDTH or height < _LEAST_HEIGHT:
        return [[(" " * width, "")] for _ in range(height)]
    border = "accent" if chart.selected else "border"
    painted = paint_plot(chart.plot, width - _FRAME_WIDTH, height - 2)
    steps, body = chart.plot.steps, painted.body
    if chart.cursor is not None and steps.first <= chart.cursor <= steps.last:
        cell = cell_of(chart.plot.x_axis, chart.cursor, painted.width)
        body = [_with_cursor(line, cell) for line in body]
    side = ("│", border)
    corner = ("╰" + "─" * (width - painted.width - 2), border)
    return [
        _title(chart, painted, width, border, names),
        *(
            [side, (label, "dim"), GAP, *line, side]
            for label, line in zip(painted.labels, body, strict=True)
        ),
        [corner, *step_axis(chart, painted.width, border), ("╯", border)],
    ]


def step_at(chart: Chart, x: int, width: int, height: int) -> float | None:
    """The step under a column of the drawn chart."""
    if width < _LEAST_WIDTH or height < _LEAST_HEIGHT:
        return None
    inner = paint_plot(chart.plot, width - _FRAME_WIDTH, height - 2).width
    share = min(max((x - (width - 1 - inner)) / max(inner - 1, 1), 0), 1)
    return chart.plot.x_axis.step_at(share)


def _with_cursor(line: Line, cell: int) -> Line:
    under = "".join(text for text, _ in line)[cell]
    return overwritten(line, cell, ("│", "cursor") if under == " " else (under, "selected"))


def _title(chart: Chart, painted: Painted, width: int, border: str, names: tuple[str, ...]) -> Line:
    metric = chart.plot.traces[0].metric
    # With a cursor, or several runs, one latest value would mislead.
    has_one = chart.shows_latest and chart.cursor is None and chart.plot.raw
    latest = f" {labels.latest(metric)}" if has_one else ""
    name = shorten_among(metric.label, names, width - len(latest) - 5)
    title: Line = [(name, "title" if chart.selected else "strong"), (latest, "")]
    notes = list(filter(None, (labels.inferred_key(metric), chart.caption)))
    if painted.peak is not None:
        notes[:0] = [f"peak {labels.value(metric, painted.peak)}", "log"]
    if chart.plot.unit is not Unit.STEPS:
        notes.insert(0, f"by {chart.plot.unit.value}")
    while notes and width_of(title) + len(" · ".join(notes)) + 7 > width:
        notes.pop()
    return edge("╭╮", title, " · ".join(notes), width, border)
