"""A plot's lines reduced to a width and smoothed, and the scale that holds what is drawn."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, pairwise
from operator import attrgetter
from typing import NamedTuple

from rlwatch_tui.runs.snapshot import Metric
from rlwatch_tui.stats.windows import median
from rlwatch_tui.views.charts.chart import Plot
from rlwatch_tui.views.charts.columns import Column, Reduced, reduce, scale_for
from rlwatch_tui.views.charts.scale import Scale

# The levels on the two sides of an edge are measured over this many columns, or at least two.
_SIDE_COLUMNS = 5
# They differ by this many times their scatter. A straight slope gives 3.5, and is no edge.
_EDGE_TO_SCATTER = 4
# A smaller share of the line's range would not show.
_MIN_EDGE = 0.1


class Fitted(NamedTuple):
    reduced: list[Reduced]
    # For each trace, the smoothed value of each of its columns.
    lines: list[list[float]]
    scale: Scale
    # The highest raw value.
    peak: float | None


def fit(plot: Plot, width: int) -> Fitted:
    metric = plot.traces[0].metric
    shared_axis = plot.x_axis
    axes = [shared_axis._replace(spent=trace.spent) for trace in plot.traces]
    reduced = [
        reduce(trace.metric.series, plot.steps, width, axis)
        for trace, axis in zip(plot.traces, axes, strict=True)
    ]
    columns = [column for each in reduced for column in each.columns]
    if plot.from_zero and columns:
        scale = scale_for(metric, [*columns, _flat_column(0)], plot.log)
    else:
        scale = scale_for(metric, columns, plot.log)
    lines = []
    for trace, each, axis in zip(plot.traces, reduced, axes, strict=True):
        reach = 0 if trace.metric.is_evaluation else plot.smoothing
        onsets = (axis.column(trouble.first, width) for trouble in trace.troubles)
        lines.append(_smoothed(each.columns, scale.log, reach, onsets))
    if not plot.raw:
        scale = _around_lines(metric, lines, scale)
    return Fitted(reduced, lines, scale, max((column.high for column in columns), default=None))


def _flat_column(value: float) -> Column:
    return Column(x=0, low=value, mean=value, high=value, rows=1)


def _around_lines(metric: Metric, lines: list[list[float]], raw_scale: Scale) -> Scale:
    """With no raw values drawn, only the lines need to fit."""
    tight = scale_for(metric, list(map(_flat_column, chain(*lines))), raw_scale.log)
    if tight.log:
        return Scale.logarithmic(max(tight.low, raw_scale.low), tight.high)
    return tight


def _smoothed(
    columns: Sequence[Column], log: bool, reach: int | None, onsets: Iterable[int]
) -> list[float]:
    """Each column's value, averaged with `reach` neighbours to a side; a median on a log scale.

    No average reaches across an edge: a sudden change of level, a gap in the rows, or an onset.
    """
    values = [column.mean for column in columns]
    count = len(columns)
    # A few points smoothed as much as many would be a flat line.
    reach = min(math.isqrt(count) // 3, 3) if reach is None else min(reach, count // 8)
    if not reach:
        return values
    edges = {0, count}
    edges.update(index for index, column in enumerate(columns) if column.follows_gap)
    edges.update(bisect_left(columns, onset, key=attrgetter("x")) for onset in onsets)
    edges.update(_level_changes(values, log))
    line = []
    for start, stop in pairwise(sorted(edges)):
        for index in range(start, stop):
            # Narrower on both sides near an edge, since a one-sided mean would bend a slope.
            near = reach
            if start and index - start < near:
                near = index - start
            if stop < count and stop - 1 - index < near:
                near = stop - 1 - index
            window = values[index - near if index > near else 0 : index + near + 1]
            line.append(median(window) if log else sum(window) / len(window))
    return line


def _level_changes(values: list[float], log: bool) -> Iterator[int]:
    """The index of the first value after each sudden change."""
    if log:
        values = [math.log(max(value, 1e-30)) for value in values]
    low = min(values)
    high = max(values)
    if not 0 < high - low < math.inf:
        return
    shares = [(value - low) / (high - low) for value in values]
    sums = [0.0, *accumulate(shares)]
    squares = [0.0, *accumulate(share * share for share in shares)]
    count = len(values)
    for index in range(2, count - 1):
        # `max` and `min` would take twice the time, in a loop that runs for every column drawn.
        start = index - _SIDE_COLUMNS if index > _SIDE_COLUMNS else 0
        stop = index + _SIDE_COLUMNS if index + _SIDE_COLUMNS < count else count
        before = (sums[index] - sums[start]) / (index - start)
        after = (sums[stop] - sums[index]) / (stop - index)
        if abs(after - before) > _MIN_EDGE:
            levels = before**2 * (index - start) + after**2 * (stop - index)
            variance = (squares[stop] - squares[start] - levels) / (stop - start)
            if (after - before) ** 2 > _EDGE_TO_SCATTER**2 * variance:
                yield index
