"""Finding values that leap far above their neighbours on both sides."""

import math
from typing import NamedTuple

from rlwatch_tui.alerts.past import Past
from rlwatch_tui.stats.windows import Window, median
from rlwatch_tui.trainers.roles import Role

# A leap that lasts longer is a change of level, not a spike.
WIDEST_ROWS = 3
_USUAL_ROWS = 30
_LEAST_USUAL_ROWS = 3
# A noisy metric leaps often, so a spike must also clear this many deviations of its logarithm.
_DEVIATIONS = 4.0


class Spike(NamedTuple):
    step: int
    row: int
    peak: float
    usual: float
    returned: bool = True

    @property
    def ratio(self) -> float:
        return self.peak / self.usual if self.usual > 0 else math.inf


def log_spread(window: Window) -> float:
    logs = [math.log(value) for value in window.values if value > 0]
    return Window((), logs).spread if logs else 0.0


def spike_just_ended(past: Past, role: Role, ratio: float) -> Spike | None:
    """The spike among the last few rows, if the current row is back below it."""
    before = past.recent(role, WIDEST_ROWS + 1, skip=1)
    if len(before) < 2:
        return None
    top = max(range(1, len(before)), key=before.values.__getitem__)
    peak, step = before.values[top], before.steps[top]
    earlier = past.before(role, step, _USUAL_ROWS)
    positive = [value for value in earlier.values if value > 0]
    if len(positive) < _LEAST_USUAL_ROWS or min(before.values[:top]) > 2 * peak / ratio:
        return None
    usual = median(positive)
    # While a metric climbs from near 0, its past is no guide; the row after the spike is.
    climbing = past.value > ratio * usual
    usual = past.value if climbing else usual
    bar = ratio if climbing else max(ratio, math.exp(min(_DEVIATIONS * log_spread(earlier), 7)))
    if peak < bar * usual or peak < ratio * past.value:
        return None
    return Spike(step, past.rows - len(before) + top, peak, usual)
