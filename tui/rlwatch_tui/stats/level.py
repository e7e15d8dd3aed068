"""Where a series stands now."""

import math
from itertools import pairwise

from rlwatch_tui.stats.windows import Window

_MIN_ROWS = 3
# In standard errors: how far the latest rows may lie from a longer stretch that stands for them.
_MAX_Z = 2.5


def steady_tail(window: Window) -> Window:
    """The longest end of a window whose mean is still true of its very last rows.

    A mean of many rows lags behind a series that is moving, and one of few rows is noisy.
    """
    usual_noise = _noise_without_largest_jump(window)
    tails = [window[-_MIN_ROWS:]]
    while len(tails[-1]) < len(window):
        longer = window[-2 * len(tails[-1]) :]
        mean = longer.mean
        margin = _MAX_Z * min(longer.noise_at_lag(1), usual_noise)
        if any(abs(tail.mean - mean) * math.sqrt(len(tail)) > margin for tail in tails):
            break
        tails.append(longer)
    return tails[-1]


def _noise_without_largest_jump(window: Window) -> float:
    """A change of level is one large jump, which must not pass for noise."""
    jumps = sorted(abs(after - before) for before, after in pairwise(window.values))[:-1]
    return math.hypot(*jumps) / math.sqrt(2 * max(len(jumps), 1))
