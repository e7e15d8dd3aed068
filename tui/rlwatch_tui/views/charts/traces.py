"""Which lines a metric's chart holds, each with the name that it goes by."""

from collections.abc import Sequence

from rlwatch_tui.runs.snapshot import Metric, Snapshot
from rlwatch_tui.store.series import SeriesView
from rlwatch_tui.views.charts.chart import Trace
from rlwatch_tui.views.charts.marks import run_style, troubles_of
from rlwatch_tui.views.charts.spending import spent
from rlwatch_tui.views.charts.x_axis import Unit

Named = tuple[str, Trace]


def legend_name(index: int, run: Snapshot) -> str:
    return f"━{index + 1}━ {run.name}"


def trace_of(run: Snapshot, metric: Metric, spending: SeriesView | None) -> Trace:
    return Trace(metric, troubles=troubles_of(run, metric), spent=spending)


def overlaid(runs: Sequence[Snapshot], metric: Metric, unit: Unit = Unit.STEPS) -> list[Named]:
    """One for each run that logs the metric."""
    return [
        (
            legend_name(index, run),
            Trace(twin, run_style(index), str(index + 1), (), spent(run, unit)),
        )
        for index, run in enumerate(runs)
        if (twin := run.twin_of(metric))
    ]


def with_evaluation(run: Snapshot, metric: Metric, unit: Unit = Unit.STEPS) -> list[Named]:
    own = trace_of(run, metric, spent(run, unit))
    named = [(metric.label, own)]
    if evaluation := run.by_key(metric.evaluation_key):
        named.append(("eval", Trace(evaluation, run_style(1), spent=own.spent)))
    return named
