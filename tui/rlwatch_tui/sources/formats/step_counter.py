"""The run's own step, in a log whose rows go by several counters.

A tracker counts calls, and some trainers count both rollouts and optimizer steps. The main counter
is the likeliest one that the log has shown so far. A row that lacks it belongs to the latest step.
"""

from rlwatch_tui.sources.formats.records import Record
from rlwatch_tui.sources.rows import as_step
from rlwatch_tui.trainers.counters import (
    CALLS_KEY,
    DOUBTFUL_COUNTER,
    counter_rank,
    is_evaluation_counter,
)
from rlwatch_tui.trainers.keys import EPOCH_KEY, is_known, is_training
from rlwatch_tui.trainers.spelling import state_name

# A counter that has risen this often stays the main one, even if a likelier one appears.
_RISES_TO_SETTLE = 20
# A key is a quantity once it has so often failed to rise with another counter, and has not risen
# so many times in a row in between.
_LAPSES_OF_A_QUANTITY = 3
_RISES_THAT_CLEAR = 5
# So is a key that has kept its first value through this many epochs or iterations.
_ROUNDS_OF_A_CONSTANT = 20
_ROUND_KEYS = (EPOCH_KEY, "iteration", "iter")
# A counter that takes over from another may begin this many logging intervals ahead of it.
_MAX_MISSED_ROWS = 10


class ReadAgainError(Exception):
    """The rows so far were misread, so the log must be read again.

    The arguments are the keys that gave the steps, but have proved to be quantities.
    """


class StepCounter:
    def __init__(self, quantities: frozenset[str]) -> None:
        """`quantities` are the keys that an earlier reading found to count nothing."""
        self._quantities = quantities
        self._main_counter: str | None = None
        # The main counter and any other names that it has had, and all counters seen.
        self._main_names: set[str] = set()
        self._seen: set[str] = set()
        # The latest value of the main counter, and the keys that have been logged with it.
        self.step = 0
        self._main_keys: set[str] = set()
        self._previous: Record | None = None
        self._gap = 1
        self._rises = 0
        self._rises_at_lapse = 0
        self._lapses = 0
        # The epochs or iterations that have begun at the first step; None once it has changed.
        self._rounds_at_first_step: int | None = 0
        # Some trainers give the tracker their step, so that its counter is theirs.
        self._calls_are_steps = True

    @property
    def is_beyond_doubt(self) -> bool:
        return not self._quantities and self._main_counter != DOUBTFUL_COUNTER

    def by_best_counter(self, record: Record) -> Record:
        """The record with its step from the main counter if that has settled, and no quantity."""
        main = self._main_counter
        is_fraction = DOUBTFUL_COUNTER in record.row and DOUBTFUL_COUNTER not in record.counters
        if is_fraction and DOUBTFUL_COUNTER not in self._quantities:
            raise ReadAgainError(DOUBTFUL_COUNTER)
        if record.counter in self._quantities:
            others = [key for key in _counters_in(record) if key not in self._quantities]
            if others:
                row = {**record.row, _as_metric(record.counter): float(record.step or 0)}
                return _counted_by(record._replace(row=row), others[0])
        elif main and record.counter != main and main in record.counters and self._is_settled:
            return _counted_by(record, main)
        return record

    def is_overruled_by(self, record: Record) -> bool:
        """Whether the record shows that the rows so far went by the wrong counter."""
        if self._main_counter is None or not self._is_better(record):
            return False
        return not (self._main_counter == CALLS_KEY and record.calls == record.step)

    def assign_step(self, record: Record) -> Record:
        """Values that would displace those of the step's own row are removed."""
        counter = record.counter
        if counter not in self._main_names:
            self._consider(record)
        if counter in self._main_names:
            self._follow(record)
            return record
        if counter == CALLS_KEY and self._calls_are_steps:
            return record
        if is_evaluation_counter(counter):
            # If it is behind the run's step, it counts evaluations and not steps.
            return record._replace(step=max(record.step or 0, self.step))
        # The row may describe one sample, so it does not replace what the step's own row said.
        if record.has_text:
            return record._replace(step=self.step, row={})
        row = {key: value for key, value in record.row.items() if key not in self._main_keys}
        return record._replace(step=self.step, row=row)

    @property
    def _is_settled(self) -> bool:
        return self._rises >= _RISES_TO_SETTLE and self._main_counter != CALLS_KEY

    def _consider(self, record: Record) -> None:
        """Make the record's counter the main one, if it should be."""
        if self._is_better(record):
            self._main_counter = record.counter
            self._main_names = {record.counter}
            self._main_keys = set()
            self._previous = None
            self._rises = 0
            self._rises_at_lapse = 0
        elif self._is_new_name(record):
            self._main_names.add(record.counter)
        self._seen.add(record.counter)

    def _is_better(self, record: Record) -> bool:
        counter = record.counter
        if counter in self._main_names or is_evaluation_counter(counter):
            return False
        if self._main_counter is None:
            return True
        if self._is_settled or _rank(counter) >= _rank(self._main_counter):
            return False
        # A note of a save, say, does not overrule a long record of the metrics.
        is_long = self._rises >= _RISES_TO_SETTLE and any(map(is_known, self._main_keys))
        return not is_long or any(map(is_known, record.row)) or record.calls == record.step

    def _is_new_name(self, record: Record) -> bool:
        """Whether the same rows go on under another counter, as when a script was edited."""
        counter = record.counter
        if not self._is_settled or counter in self._seen or counter == CALLS_KEY:
            return False
        is_near = (record.step or 0) <= self.step + _MAX_MISSED_ROWS * self._gap
        is_alike = 2 * len(self._main_keys.intersection(record.row)) > len(record.row)
        return is_near and is_alike and not is_evaluation_counter(counter)

    def _follow(self, record: Record) -> None:
        step = record.step or 0
        if self._previous and self._rounds_at_first_step is not None:
            self._require_change(self._previous, record, self._rounds_at_first_step)
        if step > self.step:
            self._gap = step - self.step
            self._rises += 1
        elif self._previous and self._has_lapsed(self._previous, record):
            if self._rises - self._rises_at_lapse >= _RISES_THAT_CLEAR:
                self._lapses = 0
            self._rises_at_lapse = self._rises
            self._lapses += 1
            if self._lapses >= _LAPSES_OF_A_QUANTITY and record.counter not in self._quantities:
                raise ReadAgainError(record.counter)
        self.step = step
        self._previous = record
        self._main_keys.update(record.row)
        self._calls_are_steps = record.counters.get(CALLS_KEY) == step

    def _require_change(self, previous: Record, record: Record, rounds: int) -> None:
        """With one step in each iteration, the iterations are the run's steps."""
        if record.step != previous.step:
            self._rounds_at_first_step = None
            return
        before = _counters_in(previous)
        now = _counters_in(record)
        if any(now.get(key, 0) > before[key] for key in _ROUND_KEYS if key in before):
            self._rounds_at_first_step = rounds + 1
        if rounds >= _ROUNDS_OF_A_CONSTANT and record.counter not in self._quantities:
            raise ReadAgainError(record.counter)

    def _has_lapsed(self, previous: Record, record: Record) -> bool:
        """Whether the step has failed to rise, in a way that no counter does while others rise.

        A tracker's counter rises through a resume too, and several rows may share a step. So those
        tell only against a key whose name leaves a doubt.
        """
        step = record.step or 0
        is_doubtful = record.counter == DOUBTFUL_COUNTER
        if not is_doubtful and (step == self.step or step <= max(self._gap, 1)):
            return False
        if record.row.keys() != previous.row.keys() or not any(map(is_training, record.row)):
            return False
        before = _counters_in(previous)
        others = {key: value for key, value in _counters_in(record).items() if key in before}
        others.pop(record.counter, None)
        if not is_doubtful:
            others.pop(CALLS_KEY, None)
        rose = any(value > before[key] for key, value in others.items())
        return rose and all(value >= before[key] for key, value in others.items())


def _counters_in(record: Record) -> dict[str, int]:
    """With `epoch` last, if it is a whole number."""
    counters = dict(record.counters)
    epoch = as_step(record.row.get(EPOCH_KEY))
    if epoch is not None:
        counters[EPOCH_KEY] = epoch
    return counters


def _as_metric(counter: str) -> str:
    """An export has a column `step` already."""
    return "logged_step" if counter == "step" else counter


def _counted_by(record: Record, counter: str) -> Record:
    row = {key: value for key, value in record.row.items() if key != counter}
    return record._replace(step=_counters_in(record)[counter], counter=counter, row=row)


def _rank(counter: str) -> tuple[int, ...]:
    """`epoch` is no counter by name, and comes after all that are."""
    return counter_rank(state_name(counter)) or (4,)
