"""What a run's metrics and alerts were at one step, as items for a readout."""

import math
from collections.abc import Iterable

from rlwatch_tui.runs.snapshot import Metric, Snapshot
from rlwatch_tui.text.formatting import number, plain
from rlwatch_tui.ui.lines import shorten_name
from rlwatch_tui.ui.names import shorten_among
from rlwatch_tui.ui.widgets.notes import Item
from rlwatch_tui.views import labels
from rlwatch_tui.views.charts.chart import Trace

_EXACT_DIGITS = 6
_MAX_LABEL_LENGTH = 24


def key_values_at(metrics: Iterable[Metric], step: int) -> tuple[Item, ...]:
    main = [metric for metric in metrics if metric.role or metric.part]
    names = tuple(metric.label for metric in main)
    items: list[Item] = []
    for metric in main:
        value = metric.series.at(step)
        if value is not None:
            name = shorten_among(metric.label, names, _MAX_LABEL_LENGTH)
            items.append(((f"{name} ", "dim"), (labels.value(metric, value), "")))
    return tuple(items)


def exact_value(trace: Trace, step: int) -> Item:
    series = trace.metric.series
    row = series.nearest(step)
    value = series.values[row]
    text = number(value, _EXACT_DIGITS)
    if trace.metric.is_share and math.isfinite(value):
        text = f"{number(value * 100, _EXACT_DIGITS)}%"
    elsewhere = "" if series.steps[row] == step else f" at {series.steps[row]:,}"
    return (
        (f"{shorten_name(trace.name, _MAX_LABEL_LENGTH)} ", trace.style),
        (text, "strong"),
        (elsewhere, "dim"),
    )


def events_at(run: Snapshot, step: int) -> tuple[Item, ...]:
    items: list[Item] = []
    if step in run.progress.resumes:
        items.append((("resumed here", "accent"),))
    if step in run.saved.checkpoints:
        items.append(((plain(run.saved.checkpoints[step].name), "accent"),))
    covering = (alert for alert in run.alerts if alert.onset_step <= step <= alert.last_step)
    for alert in sorted(covering, key=lambda alert: -alert.severity):
        severity = alert.severity.word
        items.append(((f"{severity} ", severity), (f"{alert.rule} {labels.span(alert)}", "")))
    return tuple(items)
