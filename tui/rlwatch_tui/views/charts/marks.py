"""How a run's alerts and checkpoints show on its charts."""

from rlwatch_tui.runs.snapshot import Metric, Snapshot
from rlwatch_tui.views.charts.chart import CHECKPOINT, ONSET, RESUME, RUN_STYLES, Mark, Trouble

# More checkpoints than this would crowd out the step labels.
_MOST_CHECKPOINTS = 10


def troubles_of(run: Snapshot, metric: Metric) -> tuple[Trouble, ...]:
    firing = (a for a in run.alerts if a.needs_attention and a.metric == metric.key)
    return tuple(
        Trouble(alert.onset_step, alert.last_step if alert.momentary else None, alert.current.word)
        for alert in sorted(firing, key=lambda alert: alert.current or 0)
        if alert.current
    )


def run_style(index: int) -> str:
    return f"run-{index % RUN_STYLES}"


def marks_for(run: Snapshot, metric: Metric) -> tuple[Mark, ...]:
    """Checkpoints, the metric's own alerts, and on every chart the onset of the verdict's cause."""
    saved = sorted(run.saved.checkpoints)
    marks = [Mark(step, CHECKPOINT, "accent") for step in saved[-_MOST_CHECKPOINTS:]]
    marks += [Mark(step, RESUME, "accent") for step in run.progress.resumes]
    cause = run.verdict.cause
    if cause and cause.metric != metric.key:
        marks.append(Mark(cause.onset_step, ONSET, cause.severity.word))
    for alert in sorted(run.alerts, key=lambda alert: alert.severity):
        if alert.metric == metric.key:
            through = None if alert.momentary else alert.last_step
            marks.append(Mark(alert.onset_step, ONSET, alert.severity.word, through))
    return tuple(marks)
