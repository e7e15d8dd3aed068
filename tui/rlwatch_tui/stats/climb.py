"""Whether a series climbs steadily, as opposed to stepping up once or levelling off."""

from itertools import pairwise
from typing import NamedTuple

from rlwatch_tui.stats.windows import Window, median

_PARTS = 6
_MIN_PART_ROWS = 3
_MIN_STEPS = 30
# Each part must rise by this share of the mean rise, and the last by this.
_LEAST_SHARE = 0.25
_LEAST_LAST_SHARE = 0.6


class Climb(NamedTuple):
    first_step: int
    # The medians of the first part and the last.
    before: float
    after: float
    # In the later half.
    per_step: float


def steady_climb(rows: Window) -> Climb | None:
    size = len(rows) // _PARTS
    if size < _MIN_PART_ROWS or rows.span < _MIN_STEPS:
        return None
    rows = rows[-size * _PARTS :]
    parts = [rows[start : start + size] for start in range(0, len(rows), size)]
    rises = [later.median - sooner.median for sooner, later in pairwise(parts)]
    mean_rise = sum(rises) / len(rises)
    is_steady = (
        min(rises) >= _LEAST_SHARE * mean_rise and rises[-1] >= _LEAST_LAST_SHARE * mean_rise
    )
    if mean_rise <= 0 or not is_steady:
        return None
    first, _, _, middle, _, last = parts
    if rows.values[-1] < middle.median:
        # It has just been freed.
        return None
    per_step = (last.median - middle.median) / (median(last.steps) - median(middle.steps))
    return Climb(rows.steps[0], first.median, last.median, per_step)
