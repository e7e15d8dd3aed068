"""What a run's metrics and alerts were at one step, as items for a readout."""

import math
from collections.abc import Iterable

from rlwatch_tui.runs.snapshot import Metric, Snapshot
from rlwatch_tui.text.formatting import number, plain
from rlwatch_tui.ui.lines import shorten_name
from rlwatch_tui.ui.names import shorten_among
from rlwatch_tui.ui.widgets.readout import Item
from rlwatch_tui.views import labels
from rlwatch_tui.views.charts.chart import Trace

_EXACT_DIGITS = 6
_LONGEST_LABEL = 24


def key_values_at(metrics: Iterable[Metric], step: int) -> tuple[Item, ...]:
    values = [(each, each.series.at(step)) for each in metrics if each.role or each.part]
    names = tuple(each.label for each, _ in values)
    return tuple(
        (
            (f"{shorten_among(each.label, names, _LONGEST_LABEL)} ", "dim"),
            (labels.value(each, value), ""),
        )
        for each, value in values
        if value is not None
    )


def exact_value(name: str, trace: Trace, step: int) -> Item:
    series = trace.metric.series
    row = series.nearest(step)
    value, at = series.values[row], series.steps[row]
    text = number(value, _EXACT_DIGITS)
    if trace.metric.is_share and math.isfinite(value):
        text = f"{number(value * 100, _EXACT_DIGITS)}%"
    elsewhere = "" if at == step else f" at {at:,}"
    return (
        (f"{shorten_name(name, _LONGEST_LABEL)} ", trace.style),
        (text, "strong"),
        (elsewhere, "dim"),
    )


def events_at(run: Snapshot, step: int) -> tuple[Item, ...]:
    notes: list[Item] = [(("resumed here", "accent"),)] * (step in run.progress.resumes)
    if step in run.saved.checkpoints:
        notes.append(((plain(run.saved.checkpoints[step].name), "accent"),))
    covering = (alert for alert in run.alerts if alert.onset_step <= step <= alert.last_step)
    for alert in sorted(covering, key=lambda alert: -alert.severity):
        notes.append(
            (
                (f"{alert.severity.word} ", alert.severity.word),
                (f"{alert.rule} {labels.span(alert)}", ""),
            )
        )
    return tuple(notes)
