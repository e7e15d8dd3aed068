"""The inside of a chart: its lines and its value labels."""

from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from rlwatch_tui.stats.windows import median
from rlwatch_tui.ui.lines import Line, overwritten
from rlwatch_tui.ui.plot.canvas import DOTS_ACROSS, DOTS_DOWN, Layer, Point, paint
from rlwatch_tui.ui.plot.troubles import coloured
from rlwatch_tui.views.charts.chart import Plot
from rlwatch_tui.views.charts.columns import Column, between_gaps
from rlwatch_tui.views.charts.fit import Fitted, fit
from rlwatch_tui.views.charts.scale import Scale, value_axis

_USUAL_LABEL_WIDTH = 4
# An outlier lies this many times further from the line than raw values usually do.
_OUTLIER_REACH = 2
# In a noisy stretch, an outlier must also stand out from this many columns to either side.
_NEIGHBOURS = 4
_CELLS_PER_TAG = 3


class Painted(NamedTuple):
    labels: list[str]
    body: list[Line]
    width: int
    # Set on a log scale, where the peak is hard to read off.
    peak: float | None


@lru_cache(maxsize=24)
def paint_plot(plot: Plot, width: int, rows: int) -> Painted:
    """`width` is for the labels and the lines together."""
    inner = width - _USUAL_LABEL_WIDTH
    fitted = fit(plot, inner * DOTS_ACROSS)
    scale, labels = value_axis(fitted.scale, rows)
    gutter = max(_USUAL_LABEL_WIDTH, *map(len, labels))
    if gutter > _USUAL_LABEL_WIDTH:
        inner = max(width - gutter, 1)
        fitted = fit(plot, inner * DOTS_ACROSS)
    body = _body(plot, fitted, scale, inner, rows)
    peak = fitted.peak if scale.log else None
    return Painted([label.rjust(gutter) for label in labels], body, inner, peak)


def _body(plot: Plot, fitted: Fitted, scale: Scale, width: int, rows: int) -> list[Line]:
    top = rows * DOTS_DOWN - 1
    lines = []
    for trace, reduced, values in zip(plot.traces, fitted.reduced, fitted.lines, strict=True):
        positions = zip(reduced.columns, map(scale.position, values), strict=True)
        lines.append(Layer(trace.style, [(column.x, round(y * top)) for column, y in positions]))
    own = fitted.reduced[0]
    axis = plot.x_axis
    onsets = {axis.column(each.first, width * DOTS_ACROSS) for each in plot.traces[0].troubles}
    layers = _pieces(lines[0], own.columns)
    if onsets:
        layers = [_held_until(piece, onsets) for piece in layers]
    for line, reduced in zip(lines[1:], fitted.reduced[1:], strict=True):
        layers += _pieces(line, reduced.columns)
    layers.append(Layer("critical", [(x, top) for x in own.broken], joined=False))
    raw = _raw_dots(own.columns, lines[0], scale, top) if plot.raw else []
    body = coloured(paint(layers, width, rows, raw), plot.traces[0], plot.steps, axis, width)
    _add_tags(body, plot, lines)
    return body


def _add_tags(body: list[Line], plot: Plot, lines: list[Layer]) -> None:
    for index, (trace, line) in enumerate(zip(plot.traces, lines, strict=True)):
        if trace.tag and line.points:
            # Each at its own distance from the end, since lines often run together.
            wanted = line.points[-1][0] - index * _CELLS_PER_TAG * DOTS_ACROSS
            x, y = min(line.points, key=lambda point: abs(point[0] - wanted))
            row = len(body) - 1 - y // DOTS_DOWN
            body[row] = overwritten(body[row], x // DOTS_ACROSS, (trace.tag, trace.style))


def _pieces(line: Layer, columns: list[Column]) -> list[Layer]:
    return [line._replace(points=line.points[part]) for part in between_gaps(columns)]


def _held_until(line: Layer, onsets: set[int]) -> Layer:
    """A fall to an onset is drawn in the onset's own column, and not on the way there."""
    points = list(line.points[:1])
    for (_, before), (x, y) in pairwise(line.points):
        if x in onsets:
            points.append((x, before))
        points.append((x, y))
    return line._replace(points=points)


def _raw_dots(columns: list[Column], line: Layer, scale: Scale, top: int) -> list[Point]:
    """Joining every raw value would paint a solid band, so only outliers get a stem."""
    spans = [
        (x, y, round(scale.position(column.low) * top), round(scale.position(column.high) * top))
        for column, (x, y) in zip(columns, line.points, strict=True)
    ]
    reaches = [max(high - y, y - low) for _, y, low, high in spans]
    far = _outlier_threshold(reaches or [0])
    dots = []
    for index, (x, y, low, high) in enumerate(spans):
        if reaches[index] > far and _stands_out(reaches, index):
            dots += [(x, dot) for dot in range(min(low, y), max(high, y) + 1)]
        else:
            dots += (x, low), (x, high)
    return dots


def _stands_out(reaches: list[int], index: int) -> bool:
    nearby = reaches[max(index - _NEIGHBOURS, 0) : index + _NEIGHBOURS + 1]
    return reaches[index] > _outlier_threshold(nearby)


def _outlier_threshold(reaches: list[int]) -> float:
    return _OUTLIER_REACH * median(reaches) + 2
