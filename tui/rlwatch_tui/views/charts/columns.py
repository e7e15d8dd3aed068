"""A series reduced to one entry for each column of dots, with no spike thinned away."""

import math
from bisect import bisect_left
from itertools import pairwise
from typing import NamedTuple

from rlwatch_tui.runs.snapshot import Metric
from rlwatch_tui.stats.windows import median
from rlwatch_tui.store.series import SeriesView
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.views.charts.scale import SHARE, Scale
from rlwatch_tui.views.charts.x_axis import XAxis

_SPIKY_ROLES = (Role.KL, Role.GRAD_NORM)
# A peak this many times the typical value would flatten the rest on a linear axis.
_LOG_RATIO = 15
# A log axis goes no further than this below the typical value.
_LOG_DEPTH = 100
# Rows that are this many times further apart than those around them have a gap between them.
_GAP_RATIO = 4


class Steps(NamedTuple):
    first: int
    last: int


class Column(NamedTuple):
    x: int
    low: float
    mean: float
    high: float
    rows: int
    # Rows are missing before it, so no line leads to it.
    follows_gap: bool = False


class Reduced(NamedTuple):
    columns: list[Column]
    # Columns that hold a NaN or an infinity.
    broken: list[int]


def reduce(series: SeriesView, steps: Steps, width: int, axis: XAxis | None = None) -> Reduced:
    reduced = Reduced([], [])
    column_of, end_of_column = (axis or XAxis(*steps)).converters(width)
    start = series.count_before(steps.first)
    end = series.count_through(steps.last)
    while start < end:
        x = column_of(series.steps[start])
        stop = end
        if x < width - 1:
            stop = bisect_left(series.steps, end_of_column(x), start + 1, end)
        low, high, total = series.summary(start, stop)
        rows = stop - start
        if not math.isfinite(total):
            finite = series.rows(start, stop).values
            if len(finite) < rows:
                reduced.broken.append(x)
            low = min(finite, default=0)
            high = max(finite, default=0)
            total = sum(finite)
            rows = len(finite)
        if rows:
            # Rounding or overflow can put a mean outside its values.
            mean = total / rows
            if mean < low:
                mean = low
            elif mean > high:
                mean = high
            reduced.columns.append(Column(x, low, mean, high, rows, _follows_gap(series, start)))
        start = stop
    return reduced


def _follows_gap(series: SeriesView, row: int) -> bool:
    if not 2 <= row < series.size - 1:
        return False
    before, last, first, after = series.steps[row - 2 : row + 2]
    return last - before == after - first < (first - last) / _GAP_RATIO


def between_gaps(columns: list[Column]) -> list[slice]:
    """The stretches of columns that one line may join."""
    cuts = [index for index, column in enumerate(columns) if index and column.follows_gap]
    return [slice(start, stop) for start, stop in pairwise([0, *cuts, len(columns)])]


def is_spiky(metric: Metric) -> bool:
    return metric.role in _SPIKY_ROLES


def scale_for(metric: Metric, columns: list[Column], log: bool | None = None) -> Scale:
    """With `log` left open, it is used where a peak would flatten the rest."""
    low = min((column.low for column in columns), default=0.0)
    high = max((column.high for column in columns), default=0.0)
    positive = [column.mean for column in columns if column.mean > 0]
    if positive and log is not False:
        typical = median(positive)
        if log:
            return Scale.logarithmic(low if low > 0 else min(positive), high)
        if is_spiky(metric) and high > _LOG_RATIO * typical and low > -typical:
            return Scale.logarithmic(max(low, typical / _LOG_DEPTH), high)
    if metric.is_share and low >= 0 and high <= 1:
        return SHARE
    return Scale.linear(low, high)
