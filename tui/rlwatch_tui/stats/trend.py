"""Whether a series has risen or fallen over a stretch, gradually or early on."""

import math
from itertools import repeat
from operator import mul, sub

from rlwatch_tui.stats.shift import CLEAR, Shift, level_shift, z_score
from rlwatch_tui.stats.windows import Window

# A trend compares the first sixth of a window with the last, each of at least three rows.
PARTS = 6
MIN_PART_ROWS = 3


def trend(window: Window) -> Shift:
    if not window:
        return Shift(math.nan, math.nan)
    if len(window) < 2 * MIN_PART_ROWS:
        return Shift(window.mean, window.mean)
    part_rows = max(len(window) // PARTS, MIN_PART_ROWS)
    end = window[-part_rows:]
    gradual = _with_fitted_line(level_shift(window[:part_rows], end, window.noise), window)

    # Much of a change can come in the first few rows, which a longer window averages away.
    # So few rows count only if they lie far outside the scatter of the later ones.
    opening = window[:MIN_PART_ROWS]
    early = Shift(opening.mean, end.mean)
    scatter = max(window.later_half().deviation, opening.deviation / 3)
    early_z = z_score(early.change, scatter, early.after)
    if abs(early.change) >= abs(gradual.change) and abs(early_z) >= CLEAR:
        z = max(early_z, gradual.z, key=abs)
        return Shift(early.before, early.after, z, abs(early.change / z))
    return gradual


def _with_fitted_line(ends: Shift, window: Window) -> Shift:
    """Adds the evidence of a line through all the rows to that of the window's two ends."""
    z, error = _fit_line(window)
    agrees = z * ends.z >= 0
    if agrees and abs(z) > abs(ends.z):
        return ends._replace(z=z, error=error)
    if abs(ends.z) < CLEAR:
        # With no clear change either way, the line gives the tighter bound on one.
        return ends._replace(z=z if abs(z) < CLEAR else 0, error=error)
    return ends


def _fit_line(window: Window) -> tuple[float, float]:
    """The rise of a least-squares line in standard errors, and that error."""
    rows = len(window)
    mean = window.mean
    deviation = window.deviation
    x_squares = rows * (rows * rows - 1) / 12
    # `map` keeps this loop out of Python; the rules fit thousands of lines in a long run.
    centred = map(sub, window.values, repeat(mean))
    slope = sum(map(mul, range(rows), centred)) / x_squares
    residual = max(rows * deviation * deviation - slope * slope * x_squares, 0.0) / (rows - 2)
    error = math.sqrt(residual / x_squares) * rows
    return z_score(slope * rows, error, mean), error
