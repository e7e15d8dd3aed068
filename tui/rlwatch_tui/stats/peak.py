"""Whether a score that is measured now and then has come down from its best.

The best of many noisy measurements is lucky, and with few the noise itself is hardly known. The
bars allow for both. They were set by simulation, for a score that is looked at after every row.
"""

import math
from itertools import accumulate, pairwise
from operator import sub
from statistics import linear_regression
from typing import NamedTuple

from rlwatch_tui.stats.shift import z_score
from rlwatch_tui.stats.windows import Window, median

# With fewer measurements than this, their scatter says nothing of their noise.
MIN_ROWS_FOR_NOISE = 5
# A bend of more than this many times the usual one is a change in the score, and not noise.
_MAX_BEND_RATIO = 4
# No evaluation set in common use is smaller than AIME's 30 problems.
_FEWEST_PROBLEMS = 30
# The standard errors that a change needs if its noise is known.
_BAR = 4.9
# The best and the latest scores are each averaged over these numbers of rows.
_WIDTHS = (1, 2, 4, 8, 16, 32)
# One low measurement alone counts only if it has lost this share of the score.
_LONE_FALL_SHARE = 0.5
# Otherwise each of the last two must be this share of the way down.
_CONFIRMING_SHARE = 1 / 3


class Fall(NamedTuple):
    # The level at the best, and now, both without most of their noise.
    peak: float
    now: float
    # The fall as a multiple of what noise could explain.
    strength: float


def noise_of(scores: Window) -> float | None:
    """The standard deviation of one measurement, from how far each is from its neighbours' mean."""
    values = scores.values
    if len(values) < MIN_ROWS_FOR_NOISE:
        return None
    bends = [
        abs(values[row - 1] - 2 * values[row] + values[row + 1]) / math.sqrt(6)
        for row in range(1, len(values) - 1)
    ]
    # A stretch in which the score is stuck, as at 0, says nothing of its noise elsewhere.
    if len(moving := [bend for bend in bends if bend]) >= MIN_ROWS_FOR_NOISE:
        bends = moving
    cap = _MAX_BEND_RATIO * median(bends)
    scatter = math.hypot(*(min(bend, cap) for bend in bends)) / math.sqrt(len(bends))
    return max(scatter, _least_noise(scores))


def largest_noise(scores: Window) -> float:
    """That of the smallest set, if the scores may be shares or percentages. Else it is infinite."""
    highest = max(scores.values)
    if min(scores.values) < 0 or highest > 100:
        return math.inf
    whole = 1 if highest <= 1 else 100
    one_problem = 1 / _FEWEST_PROBLEMS
    share = min(max(scores.mean / whole, one_problem), 1 - one_problem)
    return whole * math.sqrt(share * (1 - share) / _FEWEST_PROBLEMS)


def fall_from_peak(scores: Window, sets: int = 1) -> Fall | None:
    """The clearest fall that the last measurements bear out, however small.

    `sets` is how many such scores are looked at, since each is another chance for noise.
    """
    bar = _BAR + math.log(sets) / 3
    falls = [each for each in (_drop(scores, bar), _slide(scores, bar)) if each]
    return max(falls, key=lambda fall: fall.strength, default=None)


def _drop(scores: Window, bar: float) -> Fall | None:
    """Compares the latest stretch with the best one before it."""
    values = scores.values
    sums = [0.0, *accumulate(values)]
    limit = bar * largest_noise(scores)
    if (noise := noise_of(scores)) is not None:
        bar_for_few_rows = bar + 20 / (len(values) - 2)
        limit = min(bar_for_few_rows * noise, max(limit, bar * noise))
    falls = []
    for peak_rows in _WIDTHS:
        totals = map(sub, sums[peak_rows:], sums)
        best_totals = list(accumulate(totals, max))
        for now_rows in (rows for rows in _WIDTHS if rows < len(best_totals)):
            peak = best_totals[-1 - now_rows] / peak_rows
            now = (sums[-1] - sums[-1 - now_rows]) / now_rows
            if _is_borne_out(peak, now, scores):
                error = limit * math.sqrt(1 / peak_rows + 1 / now_rows)
                falls.append(Fall(peak, now, z_score(peak - now, error, now)))
    return max(falls, key=lambda fall: fall.strength, default=None)


def _slide(scores: Window, bar: float) -> Fall | None:
    """Fits a line to the rows since the best. That shows a steady fall much sooner."""
    values = scores.values[scores.values.index(max(scores.values)) :]
    rows = len(values)
    if rows < MIN_ROWS_FOR_NOISE:
        return None
    slope, peak = linear_regression(range(rows), values)
    line = [peak + slope * row for row in range(rows)]
    if not _is_borne_out(peak, line[-1], scores):
        return None
    noise = max(math.dist(values, line) / math.sqrt(rows - 2), _least_noise(scores))
    slope_error = noise / math.sqrt(rows * (rows * rows - 1) / 12)
    bar_for_few_rows = bar + 60 / (rows - 2) ** 2
    return Fall(peak, line[-1], z_score(-slope, bar_for_few_rows * slope_error, peak))


def _is_borne_out(peak: float, now: float, scores: Window) -> bool:
    """An evaluation that went a little wrong once, as when a server times out, is no fall."""
    if now >= peak:
        return False
    if peak > 0 and scores.values[-1] <= peak * _LONE_FALL_SHARE:
        return True
    return max(scores.values[-2:]) <= peak - (peak - now) * _CONFIRMING_SHARE


def _least_noise(scores: Window) -> float:
    """A small set's score often repeats itself, and yet moves by a whole problem at a time."""
    levels = sorted(set(scores.values))
    resolution = min((high - low for low, high in pairwise(levels)), default=0)
    return min(resolution / 2, largest_noise(scores))
