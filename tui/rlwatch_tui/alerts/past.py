"""A rule's view of a run: everything up to the row being judged, and nothing after it."""

import math
from collections.abc import Mapping

from rlwatch_tui.stats.level import steady_tail
from rlwatch_tui.stats.windows import Window
from rlwatch_tui.store.evaluation import EvaluationSets
from rlwatch_tui.store.gauges import Instruments
from rlwatch_tui.store.history import History
from rlwatch_tui.store.memory import MemoryUse
from rlwatch_tui.store.series import EMPTY, SeriesView
from rlwatch_tui.store.text import TextFindings
from rlwatch_tui.store.timing import Timing, split_step
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.trainer import Trainer
from rlwatch_tui.trainers.work import Gauge

_SAMPLE_ROWS = 1000
# A completion's length is taken from this many opening rows, or assumed if it is not logged.
_LENGTH_ROWS = 10
_ASSUMED_TOKENS = 50
_LONGEST_COMPLETION_STEPS = 20
# The logging interval is measured over this many gaps between the latest rows.
_INTERVAL_GAPS = 4
# A metric's present level is read from at most this many rows.
_PRESENT_ROWS = 24


class Past:
    """A `metric` is a role, or the name of a reward function."""

    __slots__ = ("_history", "all_finite", "has_gaps", "row_count", "step", "value")

    def __init__(self, history: History, step: int = 0) -> None:
        self._history = history
        self.step = step
        # The value of the metric that the rule follows, and how many rows it has so far.
        self.value = 0.0
        self.row_count = 0
        # A shortcut: if true, no role has had a NaN or an infinity.
        self.all_finite = history.all_finite
        # Another: if false, every training row holds the same roles.
        self.has_gaps = history.has_gaps

    def at(self, step: int) -> "Past":
        """The run as it was at an earlier step."""
        return Past(self._history, min(step, self.step))

    @property
    def trainer(self) -> Trainer:
        return self._history.trainer

    @property
    def settings(self) -> Mapping[str, object]:
        return self._history.settings

    @property
    def evaluation(self) -> EvaluationSets:
        """Unlike all else here, its series run on past this step."""
        return self._history.evaluation

    @property
    def planned_steps(self) -> int | None:
        return self._history.planned_steps

    @property
    def text(self) -> TextFindings:
        """Its series run on past this step too."""
        return self._history.text

    @property
    def instruments(self) -> Instruments:
        """So do these."""
        return self._history.instruments

    @property
    def memory(self) -> MemoryUse:
        return self._history.memory

    @property
    def save_steps(self) -> int | None:
        return self._history.save_steps

    def timing(self) -> Timing:
        """It is worked out at each call, and from the whole run."""
        return split_step(self._history)

    def gauge_rows(self, gauge: Gauge, rows: int) -> Window:
        readings = self.instruments.gauges.get(gauge)
        return readings.last_rows(rows, self.step) if readings else Window((), ())

    def text_rows(self, key: str, rows: int) -> Window:
        """The last rows of a share of completions."""
        series = self.text.series[key]
        stop = series.count_through(self.step)
        return series.rows(stop - rows, stop)

    def text_sample(self, key: str, max_rows: int) -> Window:
        """All of its rows, thinned evenly if there are more than `max_rows`."""
        series = self.text.series[key]
        stop = series.count_through(self.step)
        return series.rows(0, stop, every=stop // max_rows + 1)

    @property
    def silent_reward_functions(self) -> list[str]:
        """The reward functions that have only ever been logged as None."""
        return self._history.silent_parts

    def tokens_summed(self, role: Role) -> float:
        """How many tokens the trainer sums a metric over. Thresholds are for one token."""
        if role not in self.trainer.summed:
            return 1
        lengths = self.first_rows(Role.LENGTH, _LENGTH_ROWS)
        return max(lengths.median, 1) if lengths else _ASSUMED_TOKENS

    def longest_completion(self) -> float:
        series = self._history.store.series.get(self.trainer.longest_key, EMPTY)
        recent = series.between(self.step - _LONGEST_COMPLETION_STEPS, self.step)
        return max(recent.values, default=0)

    @property
    def reward_functions(self) -> list[str]:
        return [name for name in self._history.parts if self.count(name)]

    def count(self, metric: Role | str) -> int:
        return self._series(metric).count_through(self.step)

    def training_rows_through(self, step: int) -> int:
        return self._history.training_rows.count_through(min(step, self.step))

    def training_step(self, row: int) -> int:
        return self._history.training_rows.steps[row]

    def due_through(self, role: Role) -> int:
        """The last step at which a value that is not there is missing, and not just late."""
        return self._history.store.due_through.get(self._history.key_of(role), self.step)

    def keys_begun_after(self, step: int) -> list[str]:
        logged = self._history.store.series
        return [key for key, series in logged.items() if step < series.steps[0] <= self.step]

    def is_logged(self, role: Role) -> bool:
        """Whether the trainer logs it, as opposed to our working it out."""
        return role in self._history.keys

    def current(self, metric: Role | str) -> float | None:
        """The value logged at this very step."""
        return self._series(metric).at(self.step)

    def latest(self, metric: Role | str) -> float | None:
        """The last value logged, at this step or before."""
        series = self._series(metric)
        rows = series.count_through(self.step)
        return series.values[rows - 1] if rows else None

    def last_rows(self, metric: Role | str, rows: int, skip: int = 0) -> Window:
        """The finite values among the last `rows` rows, after leaving out the last `skip`."""
        series = self._series(metric)
        stop = series.count_through(self.step) - skip
        return series.rows(stop - rows, stop)

    def rows_for_steps(self, metric: Role | str, steps: int, min_rows: int = 3) -> int:
        """How many rows cover so many steps: fewer if the trainer logs only every tenth, say."""
        series = self._series(metric)
        return _rows_for_steps(series, series.count_through(self.step), steps, min_rows)

    def last_steps(self, metric: Role | str, steps: int, min_rows: int = 3) -> Window:
        """The values of the last `steps` steps; empty until the run is that long."""
        series = self._series(metric)
        stop = series.count_through(self.step)
        start = stop - _rows_for_steps(series, stop, steps, min_rows)
        if start < 0:
            return series.rows(0, 0)
        return series.rows(start, stop)

    def first_rows(self, metric: Role | str, rows: int, since: float = 0) -> Window:
        series = self._series(metric)
        start = series.count_before(since)
        return series.rows(start, min(start + rows, series.count_through(self.step)))

    def rows_before(self, metric: Role | str, step: int, rows: int) -> Window:
        return self.at(step - 1).last_rows(metric, rows)

    def rows_since(self, metric: Role | str, step: int, max_rows: int) -> Window:
        """The values from a step on; only the latest `max_rows`, to bound the cost."""
        series = self._series(metric)
        stop = series.count_through(self.step)
        return series.rows(max(series.count_before(step), stop - max_rows), stop)

    def present(self, metric: Role | str, since: int = 0) -> Window:
        """The rows that show where a metric stands now. Every figure quoted as "now" uses them."""
        return steady_tail(self.rows_since(metric, since, _PRESENT_ROWS))

    def sample(self, metric: Role | str, since: float = 0, max_rows: int = _SAMPLE_ROWS) -> Window:
        """The values from a step on, thinned evenly if there are more than `max_rows`."""
        series = self._series(metric)
        start = series.count_before(since)
        stop = series.count_through(self.step)
        return series.rows(start, stop, every=(stop - start) // max_rows + 1)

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


def _rows_for_steps(series: SeriesView, stop: int, steps: int, min_rows: int) -> int:
    gaps = min(stop - 1, _INTERVAL_GAPS)
    if gaps <= 0:
        return max(steps, min_rows)
    steps_covered = series.steps[stop - 1] - series.steps[stop - 1 - gaps]
    return max(math.ceil(steps * gaps / steps_covered), min_rows)
