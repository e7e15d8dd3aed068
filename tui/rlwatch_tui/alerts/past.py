"""A rule's view of a run: everything up to the row being judged, and nothing after it."""

from rlwatch_tui.stats.windows import Window
from rlwatch_tui.store.history import History
from rlwatch_tui.store.series import EMPTY, SeriesView
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.trainer import Trainer

_SAMPLE_ROWS = 1000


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

    def sample(self, metric: Role | str, since: float = 0) -> Window:
        """The values from a step on, thinned evenly if there are many."""
        series = self._series(metric)
        start, stop = series.count_before(since), series.count_through(self.step)
        return series.rows(start, stop, every=(stop - start) // _SAMPLE_ROWS + 1)

    def raw(self, metric: Role | str, rows: int) -> Window:
        """The last rows as logged, NaN and infinity included."""
        series = self._series(metric)
        stop = series.count_through(self.step)
        part = slice(max(stop - rows, 0), stop)
        return Window(series.steps[part], series.values[part])

    def reward_change(self, onset: int) -> float:
        """How far reward has moved since a step, in standard errors."""
        before, since = self.before(Role.REWARD, onset, 20), self.since(Role.REWARD, onset, 20)
        return since.shift_from(before) if len(before) > 2 and len(since) > 1 else 0.0

    def _series(self, metric: Role | str) -> SeriesView:
        if isinstance(metric, Role):
            return self._history.roles.get(metric, EMPTY)
        return self._history.parts.get(metric, EMPTY)
