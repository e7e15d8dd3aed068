"""A metric that stops while training rows go on, which is how many writers record NaN."""

import math
from itertools import pairwise
from typing import NamedTuple

from rlwatch_tui.alerts.past import Past
from rlwatch_tui.trainers.keys import is_training
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.spelling import words

# A metric counts as missing after this many rows without it, and after this many times its longest
# gap among its recent values.
_LEAST_ROWS = 5
_TIMES_THE_GAP = 3
# Some scripts log more in their first few steps, so a metric with fewer values is given longer.
_VALUES_OF_A_HABIT = 5
_ROWS_WITHOUT_A_HABIT = 50
_RECENT_VALUES = 50
# The roles that are followed, and the words by which a key may take one's place.
_WORDS = {
    Role.GRAD_NORM: {"grad", "gradient", "gradnorm", "gnorm"},
    Role.LOSS: {"loss"},
    Role.REWARD: {"reward", "rewards", "score", "return"},
}
_TROUBLE_WORDS = frozenset({"nan", "inf", "finite", "nonfinite", "skipped", "overflow"})


class Absence(NamedTuple):
    role: Role
    # The first training row without the metric, and how many there have been.
    step: int
    rows: int


class MissingValues:
    """Is asked at each training row in turn."""

    def __init__(self) -> None:
        # For each role, the row before which it cannot have been missing for long enough.
        self._next_rows = dict.fromkeys(_WORDS, 0)
        # For each role, its last step, and the rows that it takes for that gap to count.
        self._limits: dict[Role, tuple[int, float]] = {}

    def absences(self, past: Past) -> list[Absence]:
        due = [role for role, row in self._next_rows.items() if row <= past.row_count]
        return [absence for role in due if (absence := self._absence(role, past))]

    def _absence(self, role: Role, past: Past) -> Absence | None:
        if past.count(role) < 2:
            self._next_rows[role] = past.row_count + _LEAST_ROWS
            return None
        last_step = past.raw(role, 1).steps[0]
        rows_then = past.training_rows_through(last_step)
        self._next_rows[role] = rows_then + _LEAST_ROWS
        rows = past.training_rows_through(past.due_through(role)) - rows_then
        if rows < _LEAST_ROWS:
            return None
        if role not in self._limits or self._limits[role][0] != last_step:
            self._limits[role] = (last_step, _rows_that_count(role, last_step, past))
        if rows < self._limits[role][1]:
            return None
        return Absence(role, past.training_step(rows_then), rows)


def _rows_that_count(role: Role, last_step: int, past: Past) -> float:
    if any(_may_replace(key, role) for key in past.keys_begun_after(last_step)):
        return math.inf
    functions = past.reward_functions if role is Role.REWARD else []
    if functions and all(past.raw(name, 1).steps[0] <= last_step for name in functions):
        # Reward functions that return nothing have a rule of their own.
        return math.inf
    rows = map(past.training_rows_through, past.raw(role, _RECENT_VALUES).steps)
    limit = _TIMES_THE_GAP * max(later - earlier for earlier, later in pairwise(rows))
    if past.count(role) < _VALUES_OF_A_HABIT:
        return max(limit, _ROWS_WITHOUT_A_HABIT)
    return limit


def _may_replace(key: str, role: Role) -> bool:
    key_words = words(key)
    is_alike = not _WORDS[role].isdisjoint(key_words)
    return is_alike and is_training(key) and _TROUBLE_WORDS.isdisjoint(key_words)
