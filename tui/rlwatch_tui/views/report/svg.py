"""A chart for the page. The drawing stretches and the labels do not, so a phone can read them."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from rlwatch_tui.views import labels
from rlwatch_tui.views.charts.chart import CHECKPOINT, RESUME, Chart, Mark, Trace
from rlwatch_tui.views.charts.columns import Column, between_gaps
from rlwatch_tui.views.charts.fit import fit
from rlwatch_tui.views.charts.scale import Scale
from rlwatch_tui.views.charts.value_axis import value_axis
from rlwatch_tui.views.charts.x_axis import XAxis
from rlwatch_tui.views.report.markup import Html, tag

_WIDTH, _HEIGHT = 320, 300
_AXIS_ROWS = 11
_MOST_MARKS = 60
_MOST_LABELS = 6


def figure(chart: Chart) -> Html:
    plot, metric = chart.plot, chart.plot.traces[0].metric
    fitted, axis = fit(plot, _WIDTH + 1), plot.x_axis
    scale, row_labels = value_axis(fitted.scale, _AXIS_ROWS)
    ticks = list(_ticks(scale, row_labels))
    across = [(axis.column_of(at, 1001) / 1000, label) for at, label in axis.ticks(_MOST_LABELS)]
    grid = [f"M0 {y}H{_WIDTH}" for y, _ in ticks]
    grid += (f"M{round(share * _WIDTH)} 0V{_HEIGHT}" for share, _ in across)
    shapes = [tag("path", d="".join(grid), class_="grid")]
    shapes += (_mark(mark, axis) for mark in chart.marks[-_MOST_MARKS:])
    if plot.raw:
        shapes.append(_band(fitted.reduced[0].columns, scale, plot.traces[0].style))
    for trace, each, line in zip(plot.traces, fitted.reduced, fitted.lines, strict=True):
        shapes += _line(trace, each.columns, list(map(scale.position, line)), axis)
        if each.broken:
            path = "".join(f"M{x} 0v12" for x in each.broken)
            shapes.append(tag("path", tag("title", "NaN"), d=path, class_="line critical"))
    drawing = tag(
        "svg",
        *shapes,
        viewBox=f"0 0 {_WIDTH} {_HEIGHT}",
        preserveAspectRatio="none",
        role="img",
        **{"aria-label": f"{metric.label} by step"},
    )
    notes = [f"last row {labels.latest(metric)}"] if plot.raw else []
    if scale.log and fitted.peak is not None:
        notes += [f"peak {labels.value(metric, fitted.peak)}"] * plot.raw + ["log scale"]
    caption = tag("small", " · ".join(filter(None, (*notes, chart.caption))))
    values = (tag("i", text, style=f"top:{100 * y / _HEIGHT:.1f}%") for y, text in ticks)
    steps = (tag("u", label, style=f"left:{share:.1%}") for share, label in across)
    return tag(
        "figure",
        tag("figcaption", tag("b", metric.label), " ", caption),
        tag("div", drawing, *values, *steps, class_="plot"),
    )


def _y(position: float) -> int:
    return round((1 - position) * _HEIGHT)


def _ticks(scale: Scale, row_labels: list[str]) -> Iterator[tuple[int, str]]:
    for text in filter(None, row_labels):
        value = float(text.rstrip("%")) / (100 if scale.share else 1)
        yield _y(scale.position(value)), text


def _line(
    trace: Trace, columns: list[Column], positions: list[float], axis: XAxis
) -> Iterator[Html]:
    """One path for each stretch of one colour, with no stroke across a gap in the rows."""
    styles = [trace.style] * (_WIDTH + 1)
    for first, last, style in trace.troubles:
        start, end = _x(first, axis), _WIDTH if last is None else _x(last, axis)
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
    outline = [(c.x, c.high) for c in columns] + [(c.x, c.low) for c in reversed(columns)]
    return tag("path", d=_path((x, scale.position(v)) for x, v in outline), class_=f"raw {style}")


def _mark(mark: Mark, axis: XAxis) -> Html:
    start, end = _x(mark.step, axis), _x(mark.through or mark.step, axis)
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
