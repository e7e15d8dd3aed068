"""The time and the tokens that a run had spent by each step, for charts that count in them."""

from array import array
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import accumulate, repeat
from operator import mul, sub

from rlwatch_tui.runs.snapshot import Metric, Snapshot
from rlwatch_tui.stats.windows import Window
from rlwatch_tui.store.series import SeriesView
from rlwatch_tui.trainers.keys import STEP_TOKEN_KEYS, TOTAL_TOKEN_KEYS
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.views.charts.x_axis import Unit

# A record that leaves out more than this share of the run's steps would misplace them.
_MAX_MISSING = 0.1
# No run spends this much, and beyond it whole numbers are no longer exact.
_MAX_SPENT = 2.0**53


def logs_unit(runs: Sequence[Snapshot], unit: Unit) -> bool:
    return unit is Unit.STEPS or all(spent(run, unit) for run in runs)


def spent(run: Snapshot, unit: Unit) -> SeriesView | None:
    """None for steps, and if the run does not log the unit."""
    if unit is Unit.STEPS or not run.metrics:
        return None
    rows = max((metric.series for metric in run.metrics), key=len)
    total = None
    if unit is Unit.TIME:
        # A clock also counts the evaluations and saves that a logged step time leaves out.
        total = _from_clocks(run.progress.clocks, rows)
        per_step = run.metric(Role.STEP_TIME)
    else:
        if counter := _first_logged(run, TOTAL_TOKEN_KEYS):
            total = _from_counter(counter.series, rows)
        per_step = _first_logged(run, STEP_TOKEN_KEYS)
    if total is None and per_step:
        return _from_amounts(per_step.series, rows)
    return total


def _first_logged(run: Snapshot, keys: Iterable[str]) -> Metric | None:
    return next(filter(None, map(run.by_key, keys)), None)


@lru_cache(maxsize=8)
def _from_clocks(
    clocks: tuple[tuple[SeriesView, float], ...], rows: SeriesView
) -> SeriesView | None:
    """Each attempt's times in turn. The wait between two attempts is left out."""
    steps: list[int] = []
    amounts: list[float] = []
    missing = 0
    for clock, until in sorted(clocks, key=lambda each: (each[0].steps[0], -len(each[0]))):
        first_new_step = steps[-1] + 1 if steps else 0
        times = clock.between(first_new_step, until - 1)
        if len(times) > 1:
            gap = times.steps[0] - steps[-1] if steps else 0
            pace = (times.values[-1] - times.values[0]) / (times.steps[-1] - times.steps[0])
            missing += max(gap - round(times.steps_a_row), 0)
            steps += times.steps
            amounts += (gap * pace, *_rises(times))
    return _running_total(steps, amounts, rows, missing)


@lru_cache(maxsize=8)
def _from_counter(counter: SeriesView, rows: SeriesView) -> SeriesView | None:
    counts = counter.latest(len(counter))
    return _running_total(counts.steps, [*counts.values[:1], *_rises(counts)], rows)


@lru_cache(maxsize=8)
def _from_amounts(series: SeriesView, rows: SeriesView) -> SeriesView | None:
    """A row holds the mean for one step, and stands for all the steps since the row before."""
    means = series.latest(len(series))
    if len(means) < 2:
        return None
    gaps = list(map(sub, means.steps[1:], means.steps))
    return _running_total(means.steps, list(map(mul, means.values, [gaps[0], *gaps])), rows)


def _rises(totals: Window) -> list[float]:
    return list(map(sub, totals.values[1:], totals.values))


def _running_total(
    steps: Sequence[int], amounts: Sequence[float], rows: SeriesView, missing: int = 0
) -> SeriesView | None:
    """A fall, as when a counter starts again or a clock is set back, counts as nothing."""
    if len(steps) < 2:
        return None
    totals = array("d", accumulate(map(max, amounts, repeat(0.0))))
    missing += max(steps[0] - rows.steps[0], 0) + max(rows.last_step - steps[-1], 0)
    covers = missing <= _MAX_MISSING * (rows.last_step - rows.steps[0])
    if not (covers and totals[0] + 1 <= totals[-1] < _MAX_SPENT):
        return None
    return SeriesView(array("q", steps), totals, len(totals), all_finite=True, blocks=[])
