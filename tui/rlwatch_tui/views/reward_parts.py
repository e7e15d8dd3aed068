"""Each reward function's level, trend and spread."""

from typing import NamedTuple

from rlwatch_tui.runs.snapshot import Metric, Snapshot
from rlwatch_tui.stats.windows import Window
from rlwatch_tui.trainers.roles import Role

_MOST_WINDOW_ROWS = 100
_MOST_WINDOWS = 30
# In standard errors. The best of many windows is lucky, so it takes more to fall below that.
_CLEAR, _CLEAR_OF_THE_BEST = 3.0, 6.0
# A function has settled if its later half moved by less than either of these.
_STILL_ERRORS, _STILL_SHARE = 2.0, 0.1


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
    shift = end.shift_from(start) if start and len(series) >= 2 * rows else 0
    trend = "rising" if shift >= _CLEAR else "falling" if shift <= -_CLEAR else "level"
    halfway = series.rows(len(series) // 2, len(series) // 2 + rows)
    if trend != "level" and halfway and _has_settled(start, halfway, end):
        trend = "rose" if shift > 0 else "fell"
    # A function that rose and then fell back is where it began, yet anything but level.
    every = max(rows, len(series) // _MOST_WINDOWS)
    earlier = (series.rows(row, row + rows) for row in range(0, len(series) - rows, every))
    best = max((end, *filter(None, earlier)), key=lambda window: window.mean)
    if end.shift_from(best) <= -_CLEAR_OF_THE_BEST:
        trend = "falling"
    if len(end) >= 3 and min(end.values) == max(end.values):
        trend = "constant" if end.values[0] else "dead"
    change = end.mean - start.mean if start else None
    return Part(
        metric, end.mean, change, end.mean - best.mean, spreads.mean if spreads else None, trend
    )


def _has_settled(start: Window, halfway: Window, end: Window) -> bool:
    small = abs(end.mean - halfway.mean) < _STILL_SHARE * abs(end.mean - start.mean)
    return small or abs(end.shift_from(halfway)) < _STILL_ERRORS
