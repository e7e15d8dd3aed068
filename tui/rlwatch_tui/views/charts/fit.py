"""A plot's lines reduced to a width, and the scale that holds what is drawn of them."""

from typing import NamedTuple

from rlwatch_tui.views.charts.chart import Plot
from rlwatch_tui.views.charts.columns import Reduced, as_line, reduce, scale_for
from rlwatch_tui.views.charts.scale import Scale


class Fitted(NamedTuple):
    reduced: list[Reduced]
    # The smoothing that each line has yet to get.
    smoothing: list[int | None]
    scale: Scale
    # The highest raw value.
    peak: float | None


def fit(plot: Plot, width: int) -> Fitted:
    metric = plot.traces[0].metric
    reduced = [reduce(trace.metric.series, plot.steps, width) for trace in plot.traces]
    smoothing = [0 if trace.metric.is_evaluation else plot.smoothing for trace in plot.traces]
    columns = [column for each in reduced for column in each.columns]
    scale = scale_for(metric, columns, plot.log)
    peak = max((column.high for column in columns), default=None)
    if not plot.raw:
        reduced = [
            each._replace(columns=as_line(each.columns, scale.log, reach))
            for each, reach in zip(reduced, smoothing, strict=True)
        ]
        smoothing = [0] * len(reduced)
        drawn = [column for each in reduced for column in each.columns]
        tight = scale_for(metric, drawn, scale.log)
        scale = Scale.logarithmic(max(tight.low, scale.low), tight.high) if tight.log else tight
    return Fitted(reduced, smoothing, scale, peak)
