"""How a run's alerts and checkpoints show on its charts."""

from rlwatch_tui.alerts.alert import Severity
from rlwatch_tui.runs.snapshot import Metric, Snapshot
from rlwatch_tui.views.charts.chart import RUN_STYLES, Mark

# More checkpoints than this would crowd out the step labels.
_MOST_CHECKPOINTS = 10


def line_style(run: Snapshot, metric: Metric) -> str:
    firing = [a.current for a in run.alerts if a.current and a.metric == metric.key]
    worst = max(firing, default=Severity.INFO)
    return worst.word if worst > Severity.INFO else "line"


def run_style(index: int) -> str:
    return f"run-{index % RUN_STYLES}"


def marks_for(run: Snapshot, metric: Metric) -> tuple[Mark, ...]:
    """Checkpoints, the metric's own alerts, and on every chart the onset of the verdict's cause."""
    saved = sorted(run.saved.checkpoints)
    marks = [Mark(step, "┴", "accent") for step in saved[-_MOST_CHECKPOINTS:]]
    marks += [Mark(step, "◆", "accent") for step in run.resumes]
    cause = run.verdict.cause
    if cause and cause.metric != metric.key:
        marks.append(Mark(cause.onset_step, "▲", cause.severity.word))
    for alert in sorted(run.alerts, key=lambda alert: alert.severity):
        if alert.metric == metric.key:
            through = None if alert.momentary else alert.last_step
            marks.append(Mark(alert.onset_step, "▲", alert.severity.word, through))
    return tuple(marks)
