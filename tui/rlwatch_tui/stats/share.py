"""How sure a logged share is, when a row may be one group or hundreds."""

import math

from rlwatch_tui.stats.windows import Window

_MOST_GROUPS = 32


def groups_a_row(shares: Window) -> float:
    """How many independent groups a row is worth, from how much the rows vary."""
    share, variance = shares.mean, shares.deviation**2
    groups = share * (1 - share) / variance if variance > 1e-12 else shares.steps_a_row
    return min(max(groups, 1), _MOST_GROUPS)


def least_share(shares: Window, errors: float, least_groups: float = 1) -> float:
    """Wilson's lower bound on the mean."""
    share = shares.mean
    weight = errors**2 / (max(groups_a_row(shares), least_groups) * len(shares))
    margin = math.sqrt(weight * max(share * (1 - share), 0) + weight * weight / 4)
    return (share + weight / 2 - margin) / (1 + weight)


def streak_chance(earlier: Window, rows: int) -> float:
    """The beta-binomial chance that the share is 1 in so many rows, given those before them."""
    groups = groups_a_row(earlier)
    seen, streak = groups * len(earlier) + 1, groups * rows
    hits = groups * sum(earlier.values) + 0.5
    gammas = (math.lgamma(n + streak) - math.lgamma(n) for n in (hits, seen))
    return math.exp(next(gammas) - next(gammas))
