"""One metric as a framed chart."""

from dataclasses import dataclass

from rlwatch_tui import phrases
from rlwatch_tui.snapshot import Metric
from rlwatch_tui.store.windows import median
from rlwatch_tui.ui.lines import GAP, Line, edge, shorten_name, width_of
from rlwatch_tui.ui.plot.canvas import DOTS_ACROSS, DOTS_DOWN, Layer, paint
from rlwatch_tui.ui.plot.columns import Reduced, Steps, reduce, scale_for, smoothed
from rlwatch_tui.ui.plot.scale import Scale
from rlwatch_tui.ui.plot.step_axis import Mark, step_axis
from rlwatch_tui.ui.plot.value_axis import value_axis

LEAST_WIDTH, LEAST_HEIGHT = 20, 4
_USUAL_LABEL_WIDTH = 4
_OUTLIER_REACH = 2


@dataclass(frozen=True)
class Chart:
    metric: Metric
    steps: Steps
    marks: tuple[Mark, ...] = ()
    # The style of the line: it takes the colour of an alert that is firing.
    style: str = "line"
    selected: bool = False
    caption: str = ""


def draw_chart(chart: Chart, width: int, height: int) -> list[Line]:
    if width < LEAST_WIDTH or height < LEAST_HEIGHT:
        return [[(" " * width, "")] for _ in range(height)]
    rows, border = height - 2, "accent" if chart.selected else "border"
    inner = width - 3 - _USUAL_LABEL_WIDTH
    reduced = reduce(chart.metric.series, chart.steps, inner * DOTS_ACROSS)
    scale, labels = value_axis(scale_for(chart.metric, reduced.columns), rows)
    gutter = max(_USUAL_LABEL_WIDTH, *map(len, labels))
    if gutter > _USUAL_LABEL_WIDTH:
        inner = width - 3 - gutter
        reduced = reduce(chart.metric.series, chart.steps, inner * DOTS_ACROSS)
    body = paint(_layers(reduced, scale, rows, chart.style), inner, rows)
    return [
        _title(chart, reduced, scale, width, border),
        *(
            [("│", border), (label.rjust(gutter), "dim"), GAP, *line, ("│", border)]
            for label, line in zip(labels, body, strict=True)
        ),
        [
            ("╰" + "─" * (gutter + 1), border),
            *step_axis(chart.steps, chart.marks, inner, border),
            ("╯", border),
        ],
    ]


def _layers(reduced: Reduced, scale: Scale, rows: int, style: str) -> list[Layer]:
    top = rows * DOTS_DOWN - 1
    dots = [
        (column.x, *(round(scale.position(v) * top) for v in (column.low, column.high)))
        for column in reduced.columns
    ]
    smooth = [round(position * top) for position in smoothed(reduced.columns, scale)]
    line = [(x, y) for (x, _, _), y in zip(dots, smooth, strict=True)]
    # Joining every raw value would paint a solid band, so only outliers get a stem.
    reaches = [max(high - y, y - low) for (_, low, high), y in zip(dots, smooth, strict=True)]
    far = _OUTLIER_REACH * median(reaches or [0]) + 2
    raw = [
        (x, dot)
        for (x, low, high), y, reach in zip(dots, smooth, reaches, strict=True)
        for dot in (range(min(low, y), max(high, y) + 1) if reach > far else (low, high))
    ]
    return [
        Layer("raw", raw, joined=False),
        Layer(style, line),
        Layer("critical", [(x, top) for x in reduced.broken], joined=False),
    ]


def _title(chart: Chart, reduced: Reduced, scale: Scale, width: int, border: str) -> Line:
    metric = chart.metric
    latest = phrases.latest(metric)
    name = shorten_name(metric.label, width - len(latest) - 6)
    title: Line = [(name, "title" if chart.selected else "strong"), GAP, (latest, "")]
    notes = [chart.caption]
    if scale.log:
        notes.insert(0, "log")
        peak = max(column.high for column in reduced.columns)
        notes.insert(0, f"peak {phrases.value(metric, peak)}")
    while width_of(title) + len(" · ".join(filter(None, notes))) + 7 > width and notes:
        notes.pop()
    return edge("╭╮", title, " · ".join(filter(None, notes)), width, border)
