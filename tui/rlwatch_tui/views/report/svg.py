"""A chart for the page. The drawing stretches and the labels do not, so a phone can read them."""

import math
from collections.abc import Iterable, Iterator

from rlwatch_tui.views import labels
from rlwatch_tui.views.charts.chart import Chart, Mark
from rlwatch_tui.views.charts.columns import Column, Steps, smoothed
from rlwatch_tui.views.charts.fit import fit
from rlwatch_tui.views.charts.scale import Scale
from rlwatch_tui.views.charts.value_axis import value_axis
from rlwatch_tui.views.report.markup import Html, tag

_WIDTH, _HEIGHT = 320, 300
_AXIS_ROWS = 11
_MOST_MARKS = 60


def figure(chart: Chart) -> Html:
    plot, metric = chart.plot, chart.plot.traces[0].metric
    fitted = fit(plot, _WIDTH + 1)
    scale, row_labels = value_axis(fitted.scale, _AXIS_ROWS)
    ticks = list(_ticks(scale, row_labels))
    shapes = [tag("path", d="".join(f"M0 {y}H{_WIDTH}" for y, _ in ticks), class_="grid")]
    shapes += (_mark(mark, plot.steps) for mark in chart.marks[-_MOST_MARKS:])
    if plot.raw:
        shapes.append(_band(fitted.reduced[0].columns, scale, plot.traces[0].style))
    for trace, each, reach in zip(plot.traces, fitted.reduced, fitted.smoothing, strict=True):
        line = zip(each.columns, smoothed(each.columns, scale, reach), strict=True)
        shapes.append(tag("path", d=_path((c.x, y) for c, y in line), class_=f"line {trace.style}"))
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
    steps = (
        tag("u", f"{step:,}", style=f"left:{plot.steps.column(step, 1001) / 10}%")
        for step in _round_steps(plot.steps)
    )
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


def _round_steps(steps: Steps) -> range:
    span = max(steps.last - steps.first, 1)
    power = 10 ** max(math.floor(math.log10(span / 4)), 0)
    every = next(power * factor for factor in (1, 2, 5, 10) if span <= 5 * power * factor)
    return range(-(-steps.first // every) * every, steps.last + 1, every)


def _path(points: Iterable[tuple[int, float]]) -> str:
    written = " ".join(f"{x} {_y(y)}" for x, y in points)
    # The last move of no length draws a lone point as a dot.
    return f"M{written}h0" if written else ""


def _band(columns: list[Column], scale: Scale, style: str) -> Html:
    """From each column's lowest raw value to its highest, so that no spike is lost."""
    outline = [(c.x, c.high) for c in columns] + [(c.x, c.low) for c in reversed(columns)]
    return tag("path", d=_path((x, scale.position(v)) for x, v in outline), class_=f"raw {style}")


def _mark(mark: Mark, steps: Steps) -> Html:
    start, end = (
        min(max(steps.column(step, _WIDTH + 1), 0), _WIDTH)
        for step in (mark.step, mark.through or mark.step)
    )
    if mark.symbol == "┴":
        return tag("path", d=f"M{start} {_HEIGHT}v-14", class_="line saved")
    if mark.symbol == "◆":
        title = tag("title", f"resumed at step {mark.step:,}")
        return tag("path", title, d=f"M{start} 0V{_HEIGHT}", class_="mark saved")
    return tag(
        "g",
        tag("title", f"{mark.style} from step {mark.step:,}"),
        tag("path", d=f"M{start} 0H{end}V{_HEIGHT}H{start}z", class_="span"),
        tag("path", d=f"M{start} 0V{_HEIGHT}", class_="mark"),
        class_=f"alert {mark.style}",
    )
