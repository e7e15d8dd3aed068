"""How sure a logged share is, when a row may be one group or hundreds."""

import math

from rlwatch_tui.stats.windows import Window

_MAX_GROUPS_PER_ROW = 32
_NO_VARIANCE = 1e-12


def share_lower_bound(shares: Window, z: float, min_groups_per_row: float = 1) -> float:
    """Wilson's lower bound on the mean share, at `z` standard errors."""
    share = shares.mean
    groups = max(_groups_per_row(shares), min_groups_per_row) * len(shares)
    weight = z**2 / groups
    margin = math.sqrt(weight * max(share * (1 - share), 0) + weight * weight / 4)
    return (share + weight / 2 - margin) / (1 + weight)


def streak_chance(earlier: Window, rows: int) -> float:
    """The beta-binomial chance that the share is 1 in so many rows, given those before them."""
    groups = _groups_per_row(earlier)
    streak = groups * rows
    # Half a hit in one more trial is Jeffreys' prior.
    hits = groups * sum(earlier.values) + 0.5
    trials = groups * len(earlier) + 1
    log_numerator = math.lgamma(hits + streak) - math.lgamma(hits)
    log_denominator = math.lgamma(trials + streak) - math.lgamma(trials)
    return math.exp(log_numerator - log_denominator)


def _groups_per_row(shares: Window) -> float:
    """How many independent groups a row is worth, from how much the rows vary."""
    share = shares.mean
    variance = shares.deviation**2
    groups = share * (1 - share) / variance if variance > _NO_VARIANCE else shares.steps_a_row
    return min(max(groups, 1), _MAX_GROUPS_PER_ROW)
