"""Where tied groups sit in the range of rewards, which tells why they tie."""

import math
from enum import Enum

from rlwatch_tui.alerts.past import Past
from rlwatch_tui.stats.onset import onset_of
from rlwatch_tui.trainers.roles import Role

# Within this part of the range from one end, a reward is at that end.
_NEAR = 0.15
_RECENT_ROWS = 20
_REVIEW_ROWS = 5
_REVIEWS_TO_CHANGE = 3
_MEMORY = 400


class Case(Enum):
    CEILING = "ceiling"
    FLOOR = "floor"
    STUCK = "stuck"
    # No reward is logged.
    UNKNOWN = "unknown"


class CaseFinder:
    def __init__(self) -> None:
        self._lowest, self._highest = math.inf, -math.inf
        self._rewards_seen = 0
        self._reviewed_at = 0
        self._disagreements = 0

    def begin(self, past: Past, onset: int) -> tuple[Case, int]:
        """The case of a new alert, and since when it has held."""
        self._reviewed_at, self._disagreements = past.rows, 0
        return self._classify(past, onset), onset

    def review(self, past: Past, case: Case, onset: int) -> tuple[Case, int]:
        """A firing alert's case and onset, which move once another case has held for a while."""
        if past.rows < self._reviewed_at + _REVIEW_ROWS:
            return case, onset
        self._reviewed_at = past.rows
        current = self._classify(past, onset)
        self._disagreements = self._disagreements + 1 if current is not case else 0
        if self._disagreements < _REVIEWS_TO_CHANGE or current is Case.UNKNOWN:
            return case, onset
        self._disagreements = 0
        rewards = past.since(Role.REWARD, onset, _MEMORY)
        return current, onset_of(
            rewards, lambda reward: 1 if self._place(reward) is current else -2
        )

    @staticmethod
    def tied_reward(past: Past, onset: int) -> float:
        """The mean reward of the recent rows in which the most groups tie."""
        rewards = past.since(Role.REWARD, onset, _RECENT_ROWS) or past.recent(Role.REWARD, 1)
        ties = past.recent(Role.TIED, _RECENT_ROWS)
        most = max(ties.values)
        steps = {step for step, share in zip(ties.steps, ties.values, strict=True) if share == most}
        tied = [v for step, v in zip(rewards.steps, rewards.values, strict=True) if step in steps]
        values = tied or rewards.values
        return sum(values) / len(values) if values else math.nan

    def _classify(self, past: Past, onset: int) -> Case:
        rows = past.count(Role.REWARD)
        unseen = past.recent(Role.REWARD, rows - self._rewards_seen).values
        self._rewards_seen = rows
        self._lowest = min(self._lowest, min(unseen, default=math.inf))
        self._highest = max(self._highest, max(unseen, default=-math.inf))
        level = self.tied_reward(past, onset)
        return Case.UNKNOWN if math.isnan(level) else self._place(level)

    def _place(self, reward: float) -> Case:
        span = self._highest - self._lowest
        if span <= abs(reward) * 1e-6:
            # Only one reward was ever seen. If it is not positive, nothing was earned.
            return Case.FLOOR if reward <= 0 else Case.STUCK
        if reward >= self._highest - _NEAR * span:
            return Case.CEILING
        return Case.FLOOR if reward <= self._lowest + _NEAR * span else Case.STUCK
