"""Whether one value leaps far above those before it."""

import math
from typing import NamedTuple

from rlwatch_tui.stats.windows import Window

_MIN_ROWS = 3
# A noisy metric leaps often, so a spike must also clear this many deviations of its logarithm.
_DEVIATIONS = 4.0
# However noisy the metric, a leap of e to this power (about 1,100 times) clears its noise.
_MAX_LOG_NOISE = 7


class Spike(NamedTuple):
    step: int
    peak: float
    usual: float

    @property
    def ratio(self) -> float:
        return self.peak / self.usual


Spikes = tuple[Spike, ...]


def spike(step: int, value: float, earlier: Window, ratio: float) -> Spike | None:
    """The spike, if `value` is at least `ratio` times the usual of the earlier values."""
    logarithms = earlier.logarithms()
    if len(logarithms) < _MIN_ROWS:
        return None
    usual = math.exp(logarithms.median)
    noise_ratio = math.exp(min(_DEVIATIONS * logarithms.robust_deviation, _MAX_LOG_NOISE))
    # Where most values are tiny, as in steps whose groups tie, the larger ones are usual too.
    upper_quartile = earlier.quantile(0.75)
    threshold = max(usual * max(ratio, noise_ratio), upper_quartile * ratio / 2)
    if value >= threshold:
        return Spike(step, value, usual)
    return None
