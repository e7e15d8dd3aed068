"""Each reward function's level, trend and spread."""

from typing import NamedTuple

from rlwatch_tui.runs.snapshot import Metric, Snapshot
from rlwatch_tui.stats.shift import FAINT, level_shift
from rlwatch_tui.stats.trend import trend
from rlwatch_tui.trainers.roles import Role

_MOST_WINDOW_ROWS = 100
_MOST_WINDOWS = 30
# In standard errors. The best of many windows is lucky, so it takes more to fall below that.
_CLEAR_OF_THE_BEST = 6.0
_SAMPLE_ROWS = 1000


class Part(NamedTuple):
    metric: Metric
    # Means over the latest rows; changes are since the first rows, and the best.
    level: float | None
    change: float | None
    below_best: float | None
    spread: float | None
    trend: str

    @property
    def is_dead(self) -> bool:
        return self.trend in ("dead", "silent")


def reward_metrics(run: Snapshot) -> list[Metric]:
    """The total first, then each function."""
    return [each for each in run.metrics if each.role is Role.REWARD or each.part is not None]


def reward_parts(run: Snapshot) -> tuple[Part, ...]:
    return tuple(_describe(each, run.by_key(each.spread_key)) for each in reward_metrics(run))


def _describe(metric: Metric, deviations: Metric | None) -> Part:
    series = metric.series
    rows = min(max(len(series) // 8, 3), _MOST_WINDOW_ROWS)
    start, end = series.rows(0, rows), series.latest(rows)
    if metric.stopped or not end:
        return Part(metric, None, None, None, None, "silent")
    spreads = deviations.series.latest(rows) if deviations else None
    values = series.rows(0, len(series), every=len(series) // _SAMPLE_ROWS + 1)
    whole, late = trend(values), trend(values[len(values) // 2 :])
    word = "rising" if whole.rose else "falling" if whole.fell else "level"
    if word != "level" and (abs(late.z) < FAINT or abs(late.change) < abs(whole.change) / 10):
        word = "rose" if whole.rose else "fell"
    # A function that rose and then fell back is where it began, yet anything but level.
    every = max(rows, len(series) // _MOST_WINDOWS)
    earlier = (series.rows(row, row + rows) for row in range(0, len(series) - rows, every))
    best = max((end, *filter(None, earlier)), key=lambda window: window.mean)
    if level_shift(best, end).z <= -_CLEAR_OF_THE_BEST:
        word = "falling"
    if len(end) >= 3 and min(end.values) == max(end.values):
        word = "constant" if end.values[0] else "dead"
    change = end.mean - start.mean if start else None
    return Part(
        metric, end.mean, change, end.mean - best.mean, spreads.mean if spreads else None, word
    )
