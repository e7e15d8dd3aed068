"""A chart for the page. The drawing stretches and the labels do not, so a phone can read them."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from rlwatch_tui.views import labels
from rlwatch_tui.views.charts.chart import CHECKPOINT, RESUME, Chart, Mark, Trace
from rlwatch_tui.views.charts.columns import Column, between_gaps
from rlwatch_tui.views.charts.fit import Fitted, fit
from rlwatch_tui.views.charts.scale import Scale, value_axis
from rlwatch_tui.views.charts.x_axis import XAxis
from rlwatch_tui.views.report.markup import Html, tag

_WIDTH = 320
_HEIGHT = 300
_AXIS_ROWS = 11
_MAX_MARKS = 60
_MAX_LABELS = 6


def figure(chart: Chart) -> Html:
    metric = chart.plot.traces[0].metric
    axis = chart.plot.x_axis
    fitted = fit(chart.plot, _WIDTH + 1)
    scale, row_labels = value_axis(fitted.scale, _AXIS_ROWS)
    value_ticks = list(_value_ticks(scale, row_labels))
    # Each is a share of the width, to a thousandth, and its label.
    step_ticks = [(axis.column_of(at, 1001) / 1000, text) for at, text in axis.ticks(_MAX_LABELS)]
    grid = [f"M0 {y}H{_WIDTH}" for y, _ in value_ticks]
    grid += [f"M{round(share * _WIDTH)} 0V{_HEIGHT}" for share, _ in step_ticks]
    drawing = tag(
        "svg",
        tag("path", d="".join(grid), class_="grid"),
        *_shapes(chart, fitted, scale),
        viewBox=f"0 0 {_WIDTH} {_HEIGHT}",
        preserveAspectRatio="none",
        role="img",
        **{"aria-label": f"{metric.label} by step"},
    )
    values = (tag("i", text, style=f"top:{100 * y / _HEIGHT:.1f}%") for y, text in value_ticks)
    steps = (tag("u", text, style=f"left:{share:.1%}") for share, text in step_ticks)
    return tag(
        "figure",
        tag("figcaption", tag("b", metric.label), " ", tag("small", _caption(chart, fitted))),
        tag("div", drawing, *values, *steps, class_="plot"),
    )


def _shapes(chart: Chart, fitted: Fitted, scale: Scale) -> Iterator[Html]:
    plot = chart.plot
    axis = plot.x_axis
    for mark in chart.marks[-_MAX_MARKS:]:
        yield _mark(mark, axis)
    if plot.raw:
        yield _band(fitted.reduced[0].columns, scale, plot.traces[0].style)
    for trace, reduced, line in zip(plot.traces, fitted.reduced, fitted.lines, strict=True):
        yield from _line(trace, reduced.columns, list(map(scale.position, line)), axis)
        if reduced.broken:
            path = "".join(f"M{x} 0v12" for x in reduced.broken)
            yield tag("path", tag("title", "NaN"), d=path, class_="line critical")


def _caption(chart: Chart, fitted: Fitted) -> str:
    metric = chart.plot.traces[0].metric
    notes = []
    if chart.plot.raw:
        notes.append(f"last row {labels.latest(metric)}")
    if fitted.scale.log and fitted.peak is not None:
        if chart.plot.raw:
            notes.append(f"peak {labels.value(metric, fitted.peak)}")
        notes.append("log scale")
    return labels.dotted((*notes, chart.caption))


def _y(position: float) -> int:
    return round((1 - position) * _HEIGHT)


def _value_ticks(scale: Scale, row_labels: list[str]) -> Iterator[tuple[int, str]]:
    for text in filter(None, row_labels):
        value = float(text.rstrip("%"))
        if scale.share:
            value /= 100
        yield _y(scale.position(value)), text


def _line(
    trace: Trace, columns: list[Column], positions: list[float], axis: XAxis
) -> Iterator[Html]:
    """One path for each stretch of one colour, with no stroke across a gap in the rows."""
    styles = [trace.style] * (_WIDTH + 1)
    for first, last, style in trace.troubles:
        start = _x(first, axis)
        end = _WIDTH if last is None else _x(last, axis)
        styles[start : end + 1] = [style] * (end + 1 - start)
    points = [(column.x, y) for column, y in zip(columns, positions, strict=True)]
    for part in between_gaps(columns):
        drawn: list[tuple[int, float]] = []
        for style, stretch in groupby(points[part], lambda point: styles[point[0]]):
            drawn = [*drawn[-1:], *stretch]
            yield tag("path", d=_path(drawn), class_=f"line {style}")


def _x(step: int, axis: XAxis) -> int:
    return min(max(axis.column(step, _WIDTH + 1), 0), _WIDTH)


def _path(points: Iterable[tuple[int, float]]) -> str:
    written = " ".join(f"{x} {_y(y)}" for x, y in points)
    # The last move of no length draws a lone point as a dot.
    return f"M{written}h0" if written else ""


def _band(columns: list[Column], scale: Scale, style: str) -> Html:
    """From each column's lowest raw value to its highest, so that no spike is lost."""
    top = [(column.x, scale.position(column.high)) for column in columns]
    bottom = [(column.x, scale.position(column.low)) for column in reversed(columns)]
    return tag("path", d=_path(top + bottom), class_=f"raw {style}")


def _mark(mark: Mark, axis: XAxis) -> Html:
    start = _x(mark.step, axis)
    end = _x(mark.through or mark.step, axis)
    if mark.symbol == CHECKPOINT:
        return tag("path", d=f"M{start} {_HEIGHT}v-14", class_="line saved")
    if mark.symbol == RESUME:
        title = tag("title", f"resumed at step {mark.step:,}")
        return tag("path", title, d=f"M{start} 0V{_HEIGHT}", class_="mark saved")
    return tag(
        "g",
        tag("title", f"{mark.style} from step {mark.step:,}"),
        tag("path", d=f"M{start} 0H{end}V{_HEIGHT}H{start}z", class_="span"),
        tag("path", d=f"M{start} 0V{_HEIGHT}", class_="mark"),
        class_=f"alert {mark.style}",
    )
