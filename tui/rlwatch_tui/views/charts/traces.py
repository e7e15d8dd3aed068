"""Which lines a metric's chart holds, each with the name that it goes by."""

from collections.abc import Sequence

from rlwatch_tui.runs.snapshot import Metric, Snapshot
from rlwatch_tui.views.charts.chart import Trace
from rlwatch_tui.views.charts.marks import line_style, run_style

Named = tuple[str, Trace]


def legend_name(index: int, run: Snapshot) -> str:
    return f"━{index + 1}━ {run.name}"


def overlaid(runs: Sequence[Snapshot], metric: Metric) -> list[Named]:
    """One for each run that logs the metric."""
    return [
        (legend_name(index, run), Trace(twin, run_style(index), str(index + 1)))
        for index, run in enumerate(runs)
        if (twin := run.twin_of(metric))
    ]


def with_evaluation(run: Snapshot, metric: Metric) -> list[Named]:
    evaluation = run.by_key(metric.evaluation_key)
    own = (metric.label, Trace(metric, line_style(run, metric)))
    return [own, ("eval", Trace(evaluation, run_style(1)))] if evaluation else [own]
