"""What a metric's chart holds: its lines, and the marks of alerts and checkpoints."""

from collections.abc import Sequence

from rlwatch_tui.runs.snapshot import Metric, Snapshot
from rlwatch_tui.store.series import SeriesView
from rlwatch_tui.views.charts.chart import (
    CHECKPOINT,
    ONSET,
    RESUME,
    RUN_STYLES,
    Mark,
    Trace,
    Trouble,
)
from rlwatch_tui.views.charts.spending import spent
from rlwatch_tui.views.charts.x_axis import Unit

# More checkpoints than this would crowd out the step labels.
_MAX_CHECKPOINTS = 10


def run_style(index: int) -> str:
    return f"run-{index % RUN_STYLES}"


def legend_name(index: int, run: Snapshot) -> str:
    return f"━{index + 1}━ {run.name}"


def trace_of(run: Snapshot, metric: Metric, spending: SeriesView | None) -> Trace:
    return Trace(metric, troubles=troubles_of(run, metric), spent=spending, name=metric.label)


def overlaid(
    runs: Sequence[Snapshot], metric: Metric, unit: Unit = Unit.STEPS
) -> tuple[Trace, ...]:
    """One for each run that logs the metric."""
    traces = []
    for index, run in enumerate(runs):
        if twin := run.twin_of(metric):
            name = legend_name(index, run)
            traces.append(
                Trace(twin, run_style(index), tag=str(index + 1), spent=spent(run, unit), name=name)
            )
    return tuple(traces)


def with_evaluation(run: Snapshot, metric: Metric, unit: Unit = Unit.STEPS) -> tuple[Trace, ...]:
    own = trace_of(run, metric, spent(run, unit))
    if evaluation := run.by_key(metric.evaluation_key):
        return own, Trace(evaluation, run_style(1), spent=own.spent, name="eval")
    return (own,)


def troubles_of(run: Snapshot, metric: Metric) -> tuple[Trouble, ...]:
    firing = [alert for alert in run.alerts if alert.needs_attention and alert.metric == metric.key]
    troubles = []
    for alert in sorted(firing, key=lambda alert: alert.current or 0):
        if alert.current:
            last = alert.last_step if alert.momentary else None
            troubles.append(Trouble(alert.onset_step, last, alert.current.word))
    return tuple(troubles)


def marks_for(run: Snapshot, metric: Metric) -> tuple[Mark, ...]:
    """Checkpoints, the metric's own alerts, and on every chart the onset of the verdict's cause."""
    saved = sorted(run.saved.checkpoints)
    marks = [Mark(step, CHECKPOINT, "accent") for step in saved[-_MAX_CHECKPOINTS:]]
    marks += [Mark(step, RESUME, "accent") for step in run.progress.resumes]
    cause = run.verdict.cause
    if cause and cause.metric != metric.key:
        marks.append(Mark(cause.onset_step, ONSET, cause.severity.word))
    for alert in sorted(run.alerts, key=lambda alert: alert.severity):
        if alert.metric == metric.key:
            through = None if alert.momentary else alert.last_step
            marks.append(Mark(alert.onset_step, ONSET, alert.severity.word, through))
    return tuple(marks)
