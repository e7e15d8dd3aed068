"""A rule's view of a run: everything up to the row being judged, and nothing after it."""

import math
from collections.abc import Mapping

from rlwatch_tui.stats.windows import Window
from rlwatch_tui.store.history import History
from rlwatch_tui.store.series import EMPTY, SeriesView
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.trainer import Trainer

_SAMPLE_ROWS = 1000
_USUAL_TOKENS = 50


class Past:
    """Methods take a role, or the name of a reward function."""

    __slots__ = ("_history", "all_finite", "rows", "step", "value")

    def __init__(self, history: History, step: int = 0) -> None:
        self._history = history
        self.step = step
        # The value of the metric that the rule follows, and how many rows it has so far.
        self.value = 0.0
        self.rows = 0
        # A short cut: if true, no role has had a NaN or an infinity.
        self.all_finite = history.all_finite

    def at(self, step: int) -> "Past":
        return Past(self._history, min(step, self.step))

    @property
    def trainer(self) -> Trainer:
        return self._history.trainer

    @property
    def settings(self) -> Mapping[str, object]:
        return self._history.settings

    @property
    def silent_parts(self) -> list[str]:
        """The reward functions that have only ever been logged as None."""
        return self._history.silent_parts

    def tokens(self, role: Role) -> float:
        """How many tokens a metric is summed over. Thresholds are for one."""
        if role not in self.trainer.summed:
            return 1
        lengths = self.first(Role.LENGTH, 10)
        return max(lengths.median, 1) if lengths else _USUAL_TOKENS

    def longest_completion(self) -> float:
        series = self._history.store.series.get(self.trainer.longest_key, EMPTY)
        return max(series.between(self.step - 20, self.step).values, default=0)

    @property
    def parts(self) -> list[str]:
        return [name for name in self._history.parts if self.count(name)]

    def count(self, metric: Role | str) -> int:
        return self._series(metric).count_through(self.step)

    def is_logged(self, role: Role) -> bool:
        """Whether the trainer logs it, as opposed to our working it out."""
        return role in self._history.keys

    def now(self, metric: Role | str) -> float | None:
        return self._series(metric).at(self.step)

    def latest(self, metric: Role | str) -> float | None:
        series = self._series(metric)
        rows = series.count_through(self.step)
        return series.values[rows - 1] if rows else None

    def recent(self, metric: Role | str, rows: int, skip: int = 0) -> Window:
        """The finite values among the last `rows` rows, after leaving out the last `skip`."""
        series = self._series(metric)
        stop = series.count_through(self.step) - skip
        return series.rows(stop - rows, stop)

    def rows_in(self, metric: Role | str, steps: int, least: int = 3) -> int:
        """How many rows hold so many steps. A row that averages ten is worth more than one."""
        series = self._series(metric)
        return _rows_in(series, series.count_through(self.step), steps, least)

    def lately(self, metric: Role | str, steps: int, least: int = 3) -> Window:
        """The last steps' values; empty until the run is that long."""
        series = self._series(metric)
        stop = series.count_through(self.step)
        start = stop - _rows_in(series, stop, steps, least)
        return series.rows(start, stop if start >= 0 else 0)

    def first(self, metric: Role | str, rows: int, since: float = 0) -> Window:
        series = self._series(metric)
        start = series.count_before(since)
        return series.rows(start, min(start + rows, series.count_through(self.step)))

    def before(self, metric: Role | str, step: int, rows: int) -> Window:
        return self.at(step - 1).recent(metric, rows)

    def since(self, metric: Role | str, step: int, most: int) -> Window:
        """The values from a step on; only the latest `most`, so that the cost stays bounded."""
        series = self._series(metric)
        stop = series.count_through(self.step)
        return series.rows(max(series.count_before(step), stop - most), stop)

    def sample(self, metric: Role | str, since: float = 0, most: int = _SAMPLE_ROWS) -> Window:
        """The values from a step on, thinned evenly if there are more than `most`."""
        series = self._series(metric)
        start, stop = series.count_before(since), series.count_through(self.step)
        return series.rows(start, stop, every=(stop - start) // most + 1)

    def raw(self, metric: Role | str, rows: int) -> Window:
        """The last rows as logged, NaN and infinity included."""
        series = self._series(metric)
        stop = series.count_through(self.step)
        part = slice(max(stop - rows, 0), stop)
        return Window(series.steps[part], series.values[part])

    def _series(self, metric: Role | str) -> SeriesView:
        if type(metric) is Role:
            return self._history.roles.get(metric, EMPTY)
        return self._history.parts.get(metric, EMPTY)


def _rows_in(series: SeriesView, stop: int, steps: int, least: int) -> int:
    gaps = min(stop - 1, 4)
    spanned = series.steps[stop - 1] - series.steps[stop - 1 - gaps] if gaps > 0 else 0
    return max(math.ceil(steps * gaps / spanned) if spanned else steps, least)
