"""Steps for the whole run, from a counter that begins again in each epoch or iteration."""

from collections.abc import Mapping
from typing import NamedTuple

from rlwatch_tui.trainers.counters import CALLS_KEY, is_evaluation_counter
from rlwatch_tui.trainers.keys import EPOCH_KEY


class _Round(NamedTuple):
    """An epoch or iteration in which the steps began again."""

    # The other counters at its first row, the outermost first.
    position: dict[str, float]
    # What is added to its steps.
    offset: int


class _Row(NamedTuple):
    step: int
    counter: str
    counters: Mapping[str, int]
    epoch: float | None

    @property
    def position(self) -> dict[str, float]:
        position = {} if self.epoch is None else {EPOCH_KEY: self.epoch}
        for key, value in self.counters.items():
            if key not in (self.counter, CALLS_KEY) and not is_evaluation_counter(key):
                position[key] = value
        return position


class InnerSteps:
    """A resume takes the epoch back along with the step. A new epoch raises it."""

    def __init__(self) -> None:
        self._rounds: list[_Round] = []
        self._previous: _Row | None = None
        self._first_step = 0
        self._gap = 1

    @property
    def offset(self) -> int:
        return self._rounds[-1].offset if self._rounds else 0

    def place(
        self, step: int, row: Mapping[str, float], counter: str, counters: Mapping[str, int]
    ) -> int:
        """The run's step for a training row."""
        current = _Row(step, counter, counters, row.get(EPOCH_KEY))
        previous = self._previous
        if previous is None:
            self._first_step = step
        elif step > previous.step:
            self._gap = step - previous.step
        elif step < previous.step and self._begins_round(previous, current):
            # A round that counts from 0 begins one interval on.
            offset = self.offset + previous.step + (0 if step else self._gap)
            self._rounds.append(_Round(current.position, offset))
        while self._rounds and _compare(current.position, self._rounds[-1].position) < 0:
            self._rounds.pop()
        self._previous = current
        return step + self.offset

    def _begins_round(self, previous: _Row, current: _Row) -> bool:
        is_at_start = current.step <= max(self._first_step, self._gap)
        return is_at_start and _compare(current.position, previous.position) > 0


def _compare(position: Mapping[str, float], other: Mapping[str, float]) -> float:
    """Above 0 if the first is further on, by the outermost counter in which they differ."""
    for key, value in position.items():
        if value != other.get(key, value):
            return value - other[key]
    return 0
