"""Each reward function's level, trend and spread."""

from typing import NamedTuple

from rlwatch_tui.runs.snapshot import Metric, Snapshot
from rlwatch_tui.stats.shift import FAINT, level_shift
from rlwatch_tui.stats.trend import trend
from rlwatch_tui.stats.windows import Window
from rlwatch_tui.store.series import SeriesView
from rlwatch_tui.trainers.roles import Role

_MAX_WINDOW_ROWS = 100
_MAX_WINDOWS = 30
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
    rows = min(max(len(series) // 8, 3), _MAX_WINDOW_ROWS)
    first = series.rows(0, rows)
    latest = series.latest(rows)
    if metric.stopped or not latest:
        return Part(metric, None, None, None, None, "silent")
    best = _best_window(series, rows, latest)
    spread = None
    if deviations and (spreads := deviations.series.latest(rows)):
        spread = spreads.mean
    return Part(
        metric,
        level=latest.mean,
        change=latest.mean - first.mean if first else None,
        below_best=latest.mean - best.mean,
        spread=spread,
        trend=_trend_word(series, latest, best),
    )


def _best_window(series: SeriesView, rows: int, latest: Window) -> Window:
    stride = max(rows, len(series) // _MAX_WINDOWS)
    earlier = (series.rows(row, row + rows) for row in range(0, len(series) - rows, stride))
    return max((latest, *filter(None, earlier)), key=lambda window: window.mean)


def _trend_word(series: SeriesView, latest: Window, best: Window) -> str:
    if len(latest) >= 3 and min(latest.values) == max(latest.values):
        return "constant" if latest.values[0] else "dead"
    # A function that rose and then fell back is where it began, yet anything but level.
    if level_shift(best, latest).z <= -_CLEAR_OF_THE_BEST:
        return "falling"
    sample = series.rows(0, len(series), every=len(series) // _SAMPLE_ROWS + 1)
    whole = trend(sample)
    late = trend(sample[len(sample) // 2 :])
    has_settled = abs(late.z) < FAINT or abs(late.change) < abs(whole.change) / 10
    if whole.rose:
        return "rose" if has_settled else "rising"
    if whole.fell:
        return "fell" if has_settled else "falling"
    return "level"
