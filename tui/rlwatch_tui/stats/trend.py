"""Whether a series has risen or fallen over a stretch, gradually or early on."""

import math
from itertools import repeat
from operator import mul, sub

from rlwatch_tui.stats.shift import CLEAR, Shift, in_errors, level_shift
from rlwatch_tui.stats.windows import Window

_LEAST_ROWS = 3


def trend(window: Window) -> Shift:
    """From the first sixth to the last. A line through it all adds to the evidence."""
    part = max(len(window) // 6, _LEAST_ROWS)
    if len(window) < 2 * _LEAST_ROWS:
        return Shift(window.mean, window.mean) if window else Shift(math.nan, math.nan)
    end, noise = window[-part:], window.noise
    ends = level_shift(window[:part], end, noise=noise)
    z, error = _line_through(window)
    if z * ends.z >= 0 and abs(z) > abs(ends.z):
        ends = ends._replace(z=z, error=error)
    elif abs(ends.z) < CLEAR:
        # With no clear change either way, the line bounds one best.
        ends = ends._replace(z=z if abs(z) < CLEAR else 0, error=error)
    # Much of a change can come in the first few rows, which a longer window averages away.
    # So few rows count only if they lie far outside the scatter of the later ones.
    opening, later = window[:_LEAST_ROWS], window[len(window) // 2 :]
    quick = Shift(opening.mean, end.mean)
    z = in_errors(quick.change, max(later.deviation, opening.deviation / 3), quick.after)
    surest = max(z, ends.z, key=abs)
    is_whole = abs(quick.change) >= abs(ends.change) and abs(z) >= CLEAR
    return Shift(*quick[:2], surest, abs(quick.change / surest)) if is_whole else ends


def _line_through(window: Window) -> tuple[float, float]:
    """The rise of a least-squares line in standard errors, and that error."""
    size, mean = len(window), window.mean
    leverage = size * (size * size - 1) / 12
    slope = sum(map(mul, range(size), map(sub, window.values, repeat(mean)))) / leverage
    deviation = window.deviation
    residual = max(size * deviation * deviation - slope * slope * leverage, 0.0) / (size - 2)
    error = math.sqrt(residual / leverage) * size
    return in_errors(slope * size, error, mean), error
