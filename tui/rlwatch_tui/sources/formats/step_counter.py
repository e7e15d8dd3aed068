"""The run's own step, in a log whose rows go by several counters.

A tracker counts calls, and some trainers count both rollouts and optimizer steps. The main counter
is the likeliest one that the log has shown so far. A row that lacks it belongs to the latest step.
"""

from rlwatch_tui.sources.formats.records import Record
from rlwatch_tui.trainers.counters import CALLS_KEY, counter_rank, is_evaluation_counter
from rlwatch_tui.trainers.spelling import state_name


class StepCounter:
    def __init__(self) -> None:
        self._main_counter: str | None = None
        # The latest value of the main counter, and the keys that have been logged with it.
        self._step = 0
        self._main_keys: set[str] = set()
        # Some trainers give the tracker their step, so that its counter is theirs.
        self._calls_are_steps = True

    def is_overruled_by(self, record: Record) -> bool:
        """Whether the record shows that the rows so far went by the wrong counter."""
        if self._main_counter is None or not self._is_better(record.counter):
            return False
        return not (self._main_counter == CALLS_KEY and record.calls == record.step)

    def assign_step(self, record: Record) -> Record:
        counter = record.counter
        if counter != self._main_counter and self._is_better(counter):
            self._main_counter = counter
            self._main_keys = set()
        if counter == self._main_counter:
            self._step = record.step or 0
            self._main_keys.update(record.row)
            self._calls_are_steps = record.calls == record.step
            return record
        if counter == CALLS_KEY and self._calls_are_steps:
            return record
        if is_evaluation_counter(counter):
            # If it is behind the run's step, it counts evaluations and not steps.
            return record._replace(step=max(record.step or 0, self._step))
        # The row may describe one sample, so it does not replace what the step's own row said.
        if record.has_text:
            return record._replace(step=self._step, row={})
        row = {key: value for key, value in record.row.items() if key not in self._main_keys}
        return record._replace(step=self._step, row=row)

    def _is_better(self, counter: str) -> bool:
        if counter == self._main_counter or is_evaluation_counter(counter):
            return False
        return self._main_counter is None or _rank(counter) < _rank(self._main_counter)


def _rank(counter: str) -> tuple[int, ...]:
    return counter_rank(state_name(counter)) or ()
