"""A plot's lines reduced to a width and smoothed, and the scale that holds what is drawn."""

from typing import NamedTuple

from rlwatch_tui.views.charts.chart import Plot
from rlwatch_tui.views.charts.columns import Reduced, reduce, scale_for
from rlwatch_tui.views.charts.scale import Scale
from rlwatch_tui.views.charts.smoothing import smoothed


class Fitted(NamedTuple):
    reduced: list[Reduced]
    # For each trace, the smoothed value of each of its columns.
    lines: list[list[float]]
    scale: Scale
    # The highest raw value.
    peak: float | None


def fit(plot: Plot, width: int) -> Fitted:
    metric, shared = plot.traces[0].metric, plot.x_axis
    axes = [shared._replace(spent=trace.spent) for trace in plot.traces]
    reduced = [
        reduce(trace.metric.series, plot.steps, width, axis)
        for trace, axis in zip(plot.traces, axes, strict=True)
    ]
    columns = [column for each in reduced for column in each.columns]
    zero = [each._replace(low=0, mean=0, high=0) for each in columns[:1] if plot.from_zero]
    scale = scale_for(metric, [*columns, *zero], plot.log)
    lines = [
        smoothed(
            each.columns,
            scale.log,
            0 if trace.metric.is_evaluation else plot.smoothing,
            (axis.column(trouble.first, width) for trouble in trace.troubles),
        )
        for trace, each, axis in zip(plot.traces, reduced, axes, strict=True)
    ]
    if not plot.raw:
        # With no raw values drawn, only the lines need to fit.
        values = (value for line in lines for value in line)
        drawn = [c._replace(low=v, mean=v, high=v) for c, v in zip(columns, values, strict=True)]
        tight = scale_for(metric, drawn, scale.log)
        scale = Scale.logarithmic(max(tight.low, scale.low), tight.high) if tight.log else tight
    return Fitted(reduced, lines, scale, max((column.high for column in columns), default=None))
