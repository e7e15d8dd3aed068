"""The run's own step, in a log whose rows go by several counters.

A tracker counts calls, and some trainers count both rollouts and optimizer steps. The likeliest
counter that the log has shown leads. A row that lacks it belongs to the latest step.
"""

from rlwatch_tui.sources.formats.records import Record
from rlwatch_tui.trainers.counters import CALLS_KEY, counter_rank, is_evaluation_counter
from rlwatch_tui.trainers.spelling import state_name


class StepCounter:
    def __init__(self) -> None:
        self._leader: str | None = None
        self._step = 0
        self._leaders_keys: set[str] = set()
        # Some trainers give the tracker their step, so that its counter is theirs.
        self._calls_are_steps = True

    def is_overruled_by(self, record: Record) -> bool:
        """Whether the rows so far went by a counter that is not the run's."""
        if self._leader is None or not self._would_lead(record.counter):
            return False
        return not (self._leader == CALLS_KEY and record.calls == record.step)

    def place(self, record: Record) -> Record:
        counter = record.counter
        if counter != self._leader and self._would_lead(counter):
            self._leader, self._leaders_keys = counter, set()
        if counter == self._leader:
            self._step = record.step or 0
            self._leaders_keys.update(record.row)
            self._calls_are_steps = record.calls == record.step
            return record
        if counter == CALLS_KEY and self._calls_are_steps:
            return record
        if is_evaluation_counter(counter):
            # If it is behind, it counts evaluations.
            return record._replace(step=max(record.step or 0, self._step))
        # It may be one sample, so it does not replace what the step's own row said.
        row = {key: value for key, value in record.row.items() if key not in self._leaders_keys}
        return record._replace(step=self._step, row={} if record.has_text else row)

    def _would_lead(self, counter: str) -> bool:
        if counter == self._leader or is_evaluation_counter(counter):
            return False
        return self._leader is None or _rank(counter) < _rank(self._leader)


def _rank(counter: str) -> tuple[int, ...]:
    return counter_rank(state_name(counter)) or ()
