"""Every numeric key of a run, by step."""

import math
from array import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import lt

from rlwatch_tui.store.series import EMPTY, Columns, Series, SeriesView
from rlwatch_tui.trainers.keys import is_evaluation, is_training


@dataclass(frozen=True)
class StoreView:
    """A store as it stood at one moment. It never changes, so any thread may read it."""

    series: Mapping[str, SeriesView] = field(default_factory=dict)
    last_step: int | None = None
    nulls: frozenset[str] = frozenset()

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


class Store:
    """Series by key. It notes the earliest step touched, so that merging redoes only the rest."""

    def __init__(self) -> None:
        self.series: dict[str, Series] = {}
        self.last_step: int | None = None
        # The keys that have been logged as None.
        self.nulls: set[str] = set()
        # The steps from which the rows were replaced while earlier ones stayed.
        self.restarts: list[int] = []
        # All its training rows have been replaced at some time.
        self.has_started_over = False
        # Grows with each row that goes back, and fades with each that does not.
        self._disorder = 0.0
        self._changed_from: float = math.inf

    def __bool__(self) -> bool:
        return self.last_step is not None

    @property
    def is_disordered(self) -> bool:
        """Whether rows go back too often for restarts to explain it."""
        return self._disorder >= 5

    def add(self, step: int, row: Mapping[str, float]) -> None:
        """Add a row. One that goes back to an earlier step replaces the run from there on."""
        if not row:
            return
        self._disorder = max(self._disorder - 0.5, 0)
        if self.last_step is not None and step < self.last_step:
            if not any(map(is_training, row)):
                # An evaluation that reports late says nothing about the steps since.
                row = {key: value for key, value in row.items() if is_evaluation(key)}
            elif any(self.has_reached(key, step) for key in row):
                self.cut(step)
                self._disorder += 1.5
        for key, value in row.items():
            self._series(key).put(step, value)
        self._touch(step, step)

    def has_reached(self, key: str, step: int) -> bool:
        """A row that goes back is a resume only if one of its keys has; else it is just late."""
        return key in self.series and self.series[key].last_step >= step

    def add_columns(self, steps: "array[int]", columns: "Mapping[str, array[float]]") -> None:
        """Add many rows that share their keys; much faster than one by one."""
        if not columns:
            return
        follows = self.last_step is None or steps[0] > self.last_step
        if not (follows and all(map(lt, steps, steps[1:]))):
            for index, step in enumerate(steps):
                self.add(step, {key: values[index] for key, values in columns.items()})
            return
        self._disorder = 0
        for key, values in columns.items():
            self._series(key).extend(steps, values)
        self._touch(steps[0], steps[-1])

    def clear(self) -> None:
        self.cut(0)
        self._disorder = 0

    def cut(self, step: float) -> None:
        """Forget everything from a step on."""
        before = self.last_step
        self.revise(step, {})
        if self.last_step != before:
            self._note_restart(step)

    def revise(self, from_step: float, columns: Mapping[str, Columns]) -> float:
        """Replace everything from a step on. Returns the first step that differs, or infinity."""
        nothing = (array("q"), array("d"))
        first_changed = math.inf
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
        columns = {key: (series.steps, series.values) for key, series in other.series.items()}
        first_changed = self.revise(-math.inf, columns)
        if self and last_before is not None and first_changed <= last_before:
            self._note_restart(first_changed)

    def _note_restart(self, step: float) -> None:
        self.restarts = [each for each in self.restarts if each < step]
        if any(series.steps[0] < step and is_training(key) for key, series in self.series.items()):
            self.restarts.append(int(step))
        else:
            self.has_started_over = True

    def take_change(self) -> float:
        """The earliest step touched since the last call; infinity if none was."""
        changed = self._changed_from
        self._changed_from = math.inf
        return changed

    def view(self) -> StoreView:
        series = {key: each.view() for key, each in self.series.items()}
        return StoreView(series, self.last_step, frozenset(self.nulls))

    def _series(self, key: str) -> Series:
        series = self.series.get(key)
        if series is None:
            series = self.series[key] = Series()
        return series

    def _touch(self, first_step: int, last_step: int) -> None:
        self._changed_from = min(self._changed_from, first_step)
        if self.last_step is None or last_step > self.last_step:
            self.last_step = last_step
