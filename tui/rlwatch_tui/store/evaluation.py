"""A run's scores on held-out data: one series a data set, and one for all of them together."""

import math
from array import array
from collections.abc import Collection, Mapping
from typing import NamedTuple

from rlwatch_tui.store.series import EMPTY, Columns, Series, SeriesView
from rlwatch_tui.trainers.choice import Choice
from rlwatch_tui.trainers.evaluation import UNNAMED, doubtful_keys, evaluation_keys

# The key under which the mean is shown, where the trainer logs no overall score.
MEAN_KEY = "mean of evaluation sets"
# Whether a key is logged less often than the reward is told from this many rows of the reward.
_OPENING_ROWS = 20
_MAX_SHARE_OF_ROWS = 0.6


class Scores(NamedTuple):
    key: str
    series: SeriesView


class EvaluationSets:
    def __init__(self) -> None:
        self.sets: dict[str, Scores] = {}
        self.overall: Scores | None = None
        # Has a row for each step at which any set was scored. Its values mean nothing.
        self.steps = Series()
        self._keys: tuple[Mapping[str, str], str | None] = ({}, None)
        self._chosen_for: object = None
        self._doubtful: tuple[Choice | None, list[str]] = (None, [])
        self._mean = Series()

    def assign_keys(
        self, logged: Mapping[str, SeriesView], choice: Choice, rewards: SeriesView, own: str | None
    ) -> bool:
        """`own` is the user's key for the overall score. Returns whether any changed."""
        if self._doubtful[0] is not choice:
            self._doubtful = (choice, doubtful_keys(logged, choice.trainer))
        in_training = {key for key in self._doubtful[1] if not _is_rare(logged[key], rewards)}
        if self._chosen_for == (choice, logged.keys(), in_training, own):
            return False
        self._chosen_for = (choice, set(logged), in_training, own)
        found = evaluation_keys(logged.keys() - in_training, choice.trainer, choice.part_keys)
        keys = (found.sets, own or found.overall)
        if own and len(found.sets) < 2:
            keys = ({UNNAMED[0]: own}, own)
        has_changed = keys != self._keys
        self._keys = keys
        return has_changed

    def update(self, logged: Mapping[str, SeriesView], changed_from: float) -> None:
        set_keys, overall_key = self._keys
        self.sets = {name: Scores(key, logged[key]) for name, key in set_keys.items()}
        every = [scores.series for scores in self.sets.values()]
        steps = sorted(set().union(*(each.columns_from(changed_from)[0] for each in every)))
        self.steps.revise(changed_from, array("q", steps), array("d", steps))
        self._mean.revise(changed_from, *mean_of(every, changed_from))
        if overall_key:
            self.overall = Scores(overall_key, logged[overall_key])
        elif len(self.sets) > 1:
            self.overall = Scores(MEAN_KEY, self._mean) if self._mean else None
        else:
            self.overall = next(iter(self.sets.values()), None)


def mean_of(sets: Collection[SeriesView], from_step: float = -math.inf) -> Columns:
    """Only at the steps at which every set was scored, since any other mean would not compare."""
    steps = array("q")
    means = array("d")
    for step in next(iter(sets), EMPTY).columns_from(from_step)[0]:
        scores = [score for each in sets if (score := each.at(step)) is not None]
        if len(scores) == len(sets):
            steps.append(step)
            means.append(sum(scores) / len(scores))
    return steps, means


def _is_rare(series: SeriesView, rewards: SeriesView) -> bool:
    rows = min(len(rewards), _OPENING_ROWS)
    return rows > 1 and series.count_through(rewards.steps[rows - 1]) <= _MAX_SHARE_OF_ROWS * rows
