"""The share of groups whose rewards all tie, from whichever evidence a run has."""

import math
from array import array
from collections.abc import Mapping
from itertools import pairwise

from rlwatch_tui.store.series import EMPTY, SeriesView
from rlwatch_tui.trainers.roles import Role

# Equal float32 rewards can show a deviation of a few units in their last place.
_RELATIVE_ROUNDING = 1e-6
_ABSOLUTE_ROUNDING = 1e-9
_EVIDENCE = (Role.TIED, Role.REWARD_STD, Role.ADVANTAGE_MAX)
# A long run is worked through in pieces, to keep memory small.
_PIECE_ROWS = 2000


def tied_share(
    logged: Mapping[Role, SeriesView], from_step: float
) -> "tuple[array[int], array[float]]":
    """The share at each step from `from_step` on.

    Without a logged share only wholly tied rows can be seen, so the result is a lower bound.
    """
    steps = array("q")
    shares = array("d")
    longest = max((logged.get(role, EMPTY) for role in _EVIDENCE), key=len)
    first_row = longest.count_before(from_step)
    cuts = longest.steps[first_row + _PIECE_ROWS : len(longest) : _PIECE_ROWS]
    for first, stop in pairwise([from_step, *cuts, math.inf]):
        piece = _shares_between(logged, first, stop)
        ordered = sorted(piece)
        steps.extend(ordered)
        shares.extend(map(piece.__getitem__, ordered))
    return steps, shares


def _shares_between(
    logged: Mapping[Role, SeriesView], first: float, stop: float
) -> dict[int, float]:
    def by_step(role: Role) -> dict[int, float]:
        series = logged.get(role, EMPTY)
        rows = slice(series.count_before(first), series.count_before(stop))
        return dict(zip(series.steps[rows], series.values[rows], strict=True))

    shares = {step: share for step, share in by_step(Role.TIED).items() if 0 <= share <= 1}
    rewards = by_step(Role.REWARD)
    for step, deviation in by_step(Role.REWARD_STD).items():
        rounding = abs(rewards.get(step, 0.0)) * _RELATIVE_ROUNDING
        if deviation <= _ABSOLUTE_ROUNDING or deviation <= rounding < math.inf:
            # This overrules the logged share, which TRL's own rounding can leave at 0.
            shares[step] = 1.0
        elif math.isfinite(deviation):
            shares.setdefault(step, 0.0)
    lowest = by_step(Role.ADVANTAGE_MIN)
    for step, highest in by_step(Role.ADVANTAGE_MAX).items():
        if step in lowest and math.isfinite(highest):
            all_advantages_are_zero = highest == lowest[step] == 0
            shares.setdefault(step, 1.0 if all_advantages_are_zero else 0.0)
    return shares
