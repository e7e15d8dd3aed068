"""One prompt's running totals, from which its ties, mean reward and trend follow."""

import math
import struct
from dataclasses import dataclass

from rlwatch_tui.sources.completions.batch import TIE

_MIN_TIMES_SEEN_FOR_TREND = 4
# A slope is clear once it is this many standard errors away from 0.
_CLEAR_TREND_ERRORS = 2.5
_PACKING = struct.Struct("7q7d")


@dataclass(slots=True)
class PromptTotals:
    seen: int = 0
    groups: int = 0
    tied: int = 0
    first_step: int = 0
    last_step: int = 0
    # Ties are counted at the prompt's own lowest and highest tied reward, so that nothing needs
    # counting again when a later step moves the run's floor or ceiling.
    tied_at_lowest: int = 0
    tied_at_highest: int = 0
    lowest_tie: float = math.inf
    highest_tie: float = -math.inf
    # The sums for a least-squares line: x is the steps since it was first seen, y the mean reward.
    sum_x: float = 0.0
    sum_xx: float = 0.0
    sum_y: float = 0.0
    sum_xy: float = 0.0
    sum_yy: float = 0.0

    @classmethod
    def unpack(cls, packed: bytes) -> "PromptTotals":
        return cls(*_PACKING.unpack(packed))

    def pack(self) -> bytes:
        """A run can have many thousands of prompts, and bytes take a fraction of the memory."""
        return _PACKING.pack(
            self.seen,
            self.groups,
            self.tied,
            self.first_step,
            self.last_step,
            self.tied_at_lowest,
            self.tied_at_highest,
            self.lowest_tie,
            self.highest_tie,
            self.sum_x,
            self.sum_xx,
            self.sum_y,
            self.sum_xy,
            self.sum_yy,
        )

    def add_reward(self, step: int, mean: float) -> None:
        if not self.seen:
            self.first_step = step
        self.last_step = step
        self.seen += 1
        x = step - self.first_step
        self.sum_x += x
        self.sum_xx += x * x
        self.sum_y += mean
        self.sum_xy += x * mean
        self.sum_yy += mean * mean

    def add_tie(self, reward: float) -> None:
        self.tied += 1
        if self.lowest_tie - reward > TIE:
            self.lowest_tie = reward
            self.tied_at_lowest = 1
        elif abs(reward - self.lowest_tie) <= TIE:
            self.tied_at_lowest += 1
        if reward - self.highest_tie > TIE:
            self.highest_tie = reward
            self.tied_at_highest = 1
        elif abs(reward - self.highest_tie) <= TIE:
            self.tied_at_highest += 1

    def trend(self) -> tuple[float | None, bool]:
        """The line's rise from the first step to the last, and whether it stands out from noise.

        The rise is None if the prompt was seen too seldom.
        """
        seen = self.seen
        spread_x = self.sum_xx - self.sum_x**2 / seen
        spread_y = self.sum_yy - self.sum_y**2 / seen
        if seen < _MIN_TIMES_SEEN_FOR_TREND or spread_x <= 0:
            return None, False
        slope = (self.sum_xy - self.sum_x * self.sum_y / seen) / spread_x
        residual = max(spread_y - slope * slope * spread_x, 0)
        standard_error = math.sqrt(residual / (seen - 2) / spread_x)
        change = slope * (self.last_step - self.first_step)
        if abs(change) > TIE:
            return change, abs(slope) > _CLEAR_TREND_ERRORS * standard_error
        return 0.0, False
