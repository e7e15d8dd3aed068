"""Every numeric key of a run, by step."""

import math
from array import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import lt
from typing import NamedTuple

from rlwatch_tui.store.series import EMPTY, Columns, Series, SeriesView
from rlwatch_tui.trainers.keys import is_evaluation, is_training
from rlwatch_tui.trainers.spelling import words

# The words of keys that describe the update of the weights, and not one sample.
_UPDATE_WORDS = frozenset({"loss", "grad", "gradient"})
# A log's disorder grows with each row that goes back, and fades with every row.
_DISORDER_OF_A_STEP_BACK = 1.5
_DISORDER_FADING = 0.5
_MOST_DISORDER = 5
# Older attempts are forgotten, so that a run which is resumed daily does not slow down.
MOST_ABANDONED = 5


@dataclass(frozen=True)
class StoreView:
    """A store as it stood at one moment. It never changes, so any thread may read it."""

    series: Mapping[str, SeriesView] = field(default_factory=dict)
    last_step: int | None = None
    nulls: frozenset[str] = frozenset()
    # For a key whose later values may yet come, or were not meant to, the last step that it is
    # known to be due at. Any other key is due up to the last step.
    due_through: Mapping[str, int] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return self.last_step is not None

    def first_difference(self, other: "StoreView") -> float:
        """The earliest step at which the two differ; infinity if they do not."""
        keys = self.series.keys() | other.series.keys()
        pairs = ((self.series.get(key, EMPTY), other.series.get(key, EMPTY)) for key in keys)
        return min((ours.first_difference(theirs) for ours, theirs in pairs), default=math.inf)

    def steps(self) -> Sequence[int]:
        """Every step that holds a value."""
        return sorted(set().union(*(each.steps[: each.size] for each in self.series.values())))

    def rows(self) -> Iterable[tuple[int, dict[str, float]]]:
        cursors = dict.fromkeys(self.series, 0)
        for step in self.steps():
            row = {}
            for key, series in self.series.items():
                index = cursors[key]
                if index < series.size and series.steps[index] == step:
                    row[key] = series.values[index]
                    cursors[key] = index + 1
            yield step, row


class Abandoned(NamedTuple):
    """What a resume has thrown away."""

    # The first step that was made again.
    step: int
    # The abandoned attempt's rows. Those before `step` may be missing.
    rows: StoreView


class Store:
    """Series by key. It notes the earliest step touched, so that merging redoes only the rest.

    `add` and `add_or_average` take a row that goes back for a resume, and drop the steps after it.
    `overwrite` and `average` never drop a step.
    """

    def __init__(self) -> None:
        self.series: dict[str, Series] = {}
        self.last_step: int | None = None
        # The keys that have been logged as None.
        self.nulls: set[str] = set()
        # The steps from which the rows were replaced while earlier ones stayed.
        self.restarts: list[int] = []
        # The rows that the latest of those restarts replaced, the newest first.
        self.abandoned: tuple[Abandoned, ...] = ()
        # All its training rows have been replaced at some time.
        self.has_started_over = False
        # The rows that `add_or_average` has dropped because the steps began again.
        self.rows_before_fresh_start = 0
        # For each key that the log no longer has a column for, the last step that had one.
        self.closed_keys: dict[str, int] = {}
        # For each key that is written behind the others, by how many steps it last was.
        self.lags: dict[str, int] = {}
        # How many values each mean is of, where it is of more than one.
        self._counts: dict[str, Series] = {}
        self._disorder = 0.0
        self._changed_from: float = math.inf

    def __bool__(self) -> bool:
        return self.last_step is not None

    @property
    def is_disordered(self) -> bool:
        """Whether rows go back too often for restarts to explain it."""
        return self._disorder >= _MOST_DISORDER

    def add(self, step: int, row: Mapping[str, float]) -> None:
        """Add a row. One that goes back to an earlier step replaces the run from there on."""
        if not row:
            return
        self._disorder = max(self._disorder - _DISORDER_FADING, 0)
        if self.last_step is not None and step < self.last_step:
            if not any(map(is_training, row)):
                # An evaluation that reports late says nothing about the steps since.
                row = {key: value for key, value in row.items() if is_evaluation(key)}
            elif any(self.has_reached(key, step) for key in row):
                self.cut(step)
                self._disorder += _DISORDER_OF_A_STEP_BACK
            else:
                self.lags.update(dict.fromkeys(row, self.last_step - step))
        if self._counts and step <= (self.last_step or 0):
            self._forget_counts(step, row)
        for key, value in row.items():
            self._series(key).put(step, value)
        self._touch(step, step)

    def add_or_average(self, step: int, row: Mapping[str, float]) -> None:
        """Like `add`, but a step's rows are averaged, and evaluations may come in any order."""
        if self.last_step is None or step > self.last_step:
            self.add(step, row)
            return
        reached = [self.series[key].last_step for key in row if key in self.series]
        if step == max(reached, default=None):
            self.average(step, row)
        elif not any(map(is_training, row)):
            self.overwrite(step, {key: value for key, value in row.items() if is_evaluation(key)})
        else:
            series = [each for key, each in self.series.items() if is_training(key)]
            rows = max(map(len, series), default=0)
            first_step = min((each.steps[0] for each in series), default=0)
            if step <= max(first_step, 1) and step < max(reached, default=0):
                self.rows_before_fresh_start += rows
            self.add(step, row)

    def overwrite(self, step: int, row: Mapping[str, float]) -> None:
        """Set values at any step, and keep the steps after it."""
        self._forget_counts(step, row)
        for key, value in row.items():
            self._series(key).set_at(step, value)
            self._touch(step, step)

    def average(self, step: int, row: Mapping[str, float]) -> None:
        """Like `overwrite`, but a key that the step already holds gets the mean of its values."""
        for key, value in row.items():
            series = self._series(key)
            mean = series.at(step)
            if mean is None:
                series.set_at(step, value)
            else:
                counts = self._counts.get(key)
                if counts is None:
                    counts = self._counts[key] = Series()
                mean, count = _mean_with(key, mean, counts.at(step) or 1, value)
                series.set_at(step, mean)
                counts.set_at(step, count)
            self._touch(step, step)

    def _forget_counts(self, step: int, keys: Iterable[str]) -> None:
        for key in self._counts.keys() & keys:
            if self._counts[key].at(step):
                self._counts[key].set_at(step, 1)

    def has_reached(self, key: str, step: int) -> bool:
        """A row that goes back is a resume only if one of its keys has; else it is just late."""
        return key in self.series and self.series[key].last_step >= step

    def add_columns(self, steps: "array[int]", columns: "Mapping[str, array[float]]") -> None:
        """Add many rows that share their keys; much faster than one by one."""
        if not columns:
            return
        if not self.is_continued_by(steps):
            for index, step in enumerate(steps):
                self.add(step, {key: values[index] for key, values in columns.items()})
            return
        self._disorder = 0
        for key, values in columns.items():
            self._series(key).extend(steps, values)
        self._touch(steps[0], steps[-1])

    def is_continued_by(self, steps: Sequence[int]) -> bool:
        """Whether these steps rise, and come after all those held."""
        follows = self.last_step is None or steps[0] > self.last_step
        return follows and all(map(lt, steps, steps[1:]))

    def clear(self) -> None:
        self.cut(0)
        self._disorder = 0

    def cut(self, step: float) -> None:
        """Forget everything from a step on."""
        before = self.last_step
        dropped = self._columns_from(step)
        self.revise(step, {})
        if self.last_step != before:
            self._note_restart(step, dropped)

    def revise(self, from_step: float, columns: Mapping[str, Columns]) -> float:
        """Replace everything from a step on. Returns the first step that differs, or infinity."""
        nothing = (array("q"), array("d"))
        first_changed = math.inf
        for counts in self._counts.values():
            counts.cut(from_step)
        for key in [*self.series, *(key for key in columns if key not in self.series)]:
            changed = self._series(key).revise(from_step, *columns.get(key, nothing))
            if changed is not None:
                first_changed = min(first_changed, changed)
        self.series = {key: series for key, series in self.series.items() if series.size}
        self.last_step = max((series.last_step for series in self.series.values()), default=None)
        self._changed_from = min(self._changed_from, first_changed)
        return first_changed

    def replace(self, other: "Store") -> None:
        """Take over another store's content."""
        last_before = self.last_step
        self.nulls = other.nulls
        self.lags = other.lags
        self.rows_before_fresh_start = other.rows_before_fresh_start
        columns = {key: (series.steps, series.values) for key, series in other.series.items()}
        before = self.view()
        first_changed = self.revise(-math.inf, columns)
        if self and last_before is not None and first_changed <= last_before:
            dropped = {key: each.columns_from(first_changed) for key, each in before.series.items()}
            self._note_restart(first_changed, dropped)

    def _columns_from(self, step: float) -> dict[str, Columns]:
        return {key: series.columns_from(step) for key, series in self.series.items()}

    def _note_restart(self, step: float, dropped: Mapping[str, Columns]) -> None:
        self.restarts = [each for each in self.restarts if each < step]
        if any(series.steps[0] < step and is_training(key) for key, series in self.series.items()):
            self.restarts.append(int(step))
            attempt = Abandoned(int(step), view_of(dropped))
            self.abandoned = (attempt, *self.abandoned)[:MOST_ABANDONED]
        else:
            self.abandoned = ()
            self.has_started_over = True

    def take_change(self) -> float:
        """The earliest step touched since the last call; infinity if none was."""
        changed = self._changed_from
        self._changed_from = math.inf
        return changed

    def due_through(self, key: str) -> int:
        """The last step at which this log would by now have shown a value of the key."""
        return self.closed_keys.get(key, (self.last_step or 0) - self.lags.get(key, 0))

    def view(self, due_through: Mapping[str, int] | None = None) -> StoreView:
        series = {key: each.view() for key, each in self.series.items()}
        return StoreView(series, self.last_step, frozenset(self.nulls), due_through or {})

    def _series(self, key: str) -> Series:
        series = self.series.get(key)
        if series is None:
            series = self.series[key] = Series()
        return series

    def _touch(self, first_step: int, last_step: int) -> None:
        self._changed_from = min(self._changed_from, first_step)
        if self.last_step is None or last_step > self.last_step:
            self.last_step = last_step


def view_of(columns: Mapping[str, Columns]) -> StoreView:
    store = Store()
    store.revise(-math.inf, columns)
    return store.view()


def _mean_with(key: str, mean: float, count: float, value: float) -> tuple[float, float]:
    """The mean and the count with one more value.

    One NaN loss or gradient spoils the whole update. Any other NaN is a sample that was not scored.
    """
    if math.isfinite(mean) and math.isfinite(value):
        return mean + (value - mean) / (count + 1), count + 1
    if _UPDATE_WORDS.isdisjoint(words(key)):
        if math.isnan(value):
            return mean, count
        if math.isnan(mean):
            return value, 1
    return mean + value, count + 1
