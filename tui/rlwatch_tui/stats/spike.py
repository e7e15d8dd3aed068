"""Whether one value leaps far above those before it."""

import math
from typing import NamedTuple

from rlwatch_tui.stats.windows import Window

_LEAST_ROWS = 3
# A noisy metric leaps often, so a spike must also clear this many deviations of its logarithm.
_DEVIATIONS = 4.0
_WIDEST_LOGARITHM = 7


class Spike(NamedTuple):
    step: int
    peak: float
    usual: float

    @property
    def ratio(self) -> float:
        return self.peak / self.usual


Spikes = tuple[Spike, ...]


def spike(step: int, value: float, earlier: Window, ratio: float) -> Spike | None:
    logarithms = earlier.logarithms()
    if len(logarithms) < _LEAST_ROWS:
        return None
    usual = math.exp(logarithms.median)
    noise = math.exp(min(_DEVIATIONS * logarithms.spread, _WIDEST_LOGARITHM))
    # Where most values are tiny, as in steps whose groups tie, the larger ones are usual too.
    bar = max(usual * max(ratio, noise), earlier.quantile(0.75) * ratio / 2)
    return Spike(step, value, usual) if value >= bar else None
