"""Whether a series has moved from one level to another."""

import math
from typing import NamedTuple

from rlwatch_tui.stats.onset import onset_beyond
from rlwatch_tui.stats.windows import Window

# In standard errors. Above the first a change is clear, and below the second there is no sign
# of one. In between, nothing is said.
CLEAR, FAINT = 3.0, 1.5
# Where a metric has two usual values, its spread about the median is 0, and its scatter is not.
_ROBUST = 0.7


class Shift(NamedTuple):
    before: float
    after: float
    # The change in standard errors.
    z: float = 0.0
    error: float = math.inf

    @property
    def change(self) -> float:
        return self.after - self.before

    @property
    def ratio(self) -> float:
        return self.after / self.before if self.before > 0 else math.inf if self.after > 0 else 1

    @property
    def rose(self) -> bool:
        return self.z >= CLEAR

    @property
    def fell(self) -> bool:
        return self.z <= -CLEAR

    @property
    def shows_no_rise(self) -> bool:
        return self.z < FAINT

    @property
    def most(self) -> float:
        """The largest rise that the evidence leaves room for."""
        return (max(self.z, 0) + 2) * self.error

    def onset_in(self, window: Window) -> int:
        return onset_beyond(window, self.before, self.after)


def level_shift(earlier: Window, recent: Window, by_ratio: bool = False, noise: float = 0) -> Shift:
    """Compares means, or `by_ratio` the medians of a positive metric, which ignores its spikes."""
    if by_ratio:
        old, new = earlier.logarithms(), recent.logarithms()
        levels = (earlier.median, recent.median)
        if not (old and new):
            return Shift(*levels)
        change, noise = (
            min(new.median - old.median, new.mean - old.mean, key=abs),
            max(old.spread, new.spread, old.noise * _ROBUST),
        )
    else:
        levels = (earlier.mean, recent.mean)
        # One wild row drags a mean along, but widens the deviation as much.
        change, noise = levels[1] - levels[0], max(noise or earlier.deviation, recent.deviation)
    error = noise * math.sqrt(1 / len(earlier) + 1 / len(recent))
    return Shift(*levels, in_errors(change, error, 1 if by_ratio else levels[0]), error)


def in_errors(change: float, error: float, level: float) -> float:
    # Logs hold float32 values, whose rounding must not pass for a change.
    z = change / max(error, abs(level) * 1e-6, abs(change) * 1e-6, 1e-300)
    return z if math.isfinite(z) else 0.0
