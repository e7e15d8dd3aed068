"""Whether a series has moved from one level to another, and at which step."""

import math
from collections.abc import Callable
from typing import NamedTuple

from rlwatch_tui.stats.windows import Window

# In standard errors. From CLEAR up a change is real, and below FAINT there is no sign of one.
# A change between the two is reported neither way.
CLEAR = 3.0
FAINT = 1.5
# A metric with two usual values can have a robust deviation of 0 although it is noisy, so this
# share of its row-to-row noise is the least that is assumed.
_MIN_NOISE_SHARE = 0.7
# A gradual change is dated from where it had come this share of the way.
_ONSET_SHARE = 1 / 3
# Logs hold float32 values, whose rounding must not pass for a change.
_RELATIVE_ROUNDING = 1e-6


class Shift(NamedTuple):
    before: float
    after: float
    # The change in standard errors, and the size of one standard error.
    z: float = 0.0
    error: float = math.inf

    @property
    def change(self) -> float:
        return self.after - self.before

    @property
    def ratio(self) -> float:
        if self.before > 0:
            return self.after / self.before
        return math.inf if self.after > 0 else 1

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
    def upper_bound(self) -> float:
        """The largest rise that the evidence allows: the measured one plus two standard errors."""
        return (max(self.z, 0) + 2) * self.error

    def onset_in(self, window: Window) -> int:
        """The step at which the window's values left the old level for the new one."""
        boundary = self.before + self.change * _ONSET_SHARE
        is_rise = self.after > self.before
        return onset_where(window, lambda value: (value > boundary) == is_rise)


def level_shift(earlier: Window, recent: Window, noise: float = 0) -> Shift:
    """Compares means. `noise`, if given, is used in place of the earlier rows' deviation."""
    before = earlier.mean
    after = recent.mean
    # One outlier drags a mean along, but widens the deviation as much.
    deviation = max(noise or earlier.deviation, recent.deviation)
    error = _standard_error(deviation, earlier, recent)
    return Shift(before, after, z_score(after - before, error, level=before), error)


def ratio_shift(earlier: Window, recent: Window) -> Shift:
    """Compares the medians of a positive metric on a log scale, which ignores its spikes."""
    old = earlier.logarithms()
    new = recent.logarithms()
    if not (old and new):
        return Shift(earlier.median, recent.median)
    change = min(new.median - old.median, new.mean - old.mean, key=abs)
    deviation = max(old.robust_deviation, new.robust_deviation, old.noise * _MIN_NOISE_SHARE)
    error = _standard_error(deviation, earlier, recent)
    return Shift(earlier.median, recent.median, z_score(change, error, level=1), error)


def _standard_error(deviation: float, earlier: Window, recent: Window) -> float:
    return deviation * math.sqrt(1 / len(earlier) + 1 / len(recent))


def z_score(change: float, error: float, level: float) -> float:
    """A change in standard errors. The error is at least the rounding of values near `level`."""
    z = change / max(
        error, abs(level) * _RELATIVE_ROUNDING, abs(change) * _RELATIVE_ROUNDING, 1e-300
    )
    return z if math.isfinite(z) else 0.0


def onset_of(window: Window, score: Callable[[float], float]) -> int:
    """The step from which the scores of the remaining values add up highest.

    `score` is positive for a value like those after the change, and negative for one like
    those before, so a stray row on either side does not move the result.
    """
    total = 0.0
    best_total = -math.inf
    onset = window.steps[-1]
    for step, value in zip(reversed(window.steps), reversed(window.values), strict=True):
        total += score(value)
        if total > best_total:
            best_total = total
            onset = step
    return onset


def onset_where(window: Window, has_changed: Callable[[float], bool]) -> int:
    """The step from which most of the remaining values pass a test."""
    return onset_of(window, lambda value: 1.0 if has_changed(value) else -1.0)
