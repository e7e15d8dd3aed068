"""The share of groups whose rewards all tie, from whichever evidence a run has."""

import math
from array import array
from collections.abc import Mapping

from rlwatch_tui.store.roles import Role
from rlwatch_tui.store.series import EMPTY, SeriesView

# Equal float32 rewards can show a deviation of a few units in their last place.
_RELATIVE_ROUNDING = 1e-6
_ABSOLUTE_ROUNDING = 1e-9


def tied_share(
    logged: Mapping[Role, SeriesView], from_step: float
) -> "tuple[array[int], array[float]]":
    """The share at each step from `from_step` on.

    Without a logged share only wholly tied rows can be told, so the result is a lower bound.
    """

    def by_step(role: Role) -> dict[int, float]:
        return dict(zip(*logged.get(role, EMPTY).columns_from(from_step), strict=True))

    shares = {step: share for step, share in by_step(Role.TIED).items() if 0 <= share <= 1}
    rewards = by_step(Role.REWARD)
    for step, deviation in by_step(Role.REWARD_STD).items():
        # This overrules the logged share, which TRL's own rounding can leave at 0.
        if deviation <= _ABSOLUTE_ROUNDING or (
            deviation <= abs(rewards.get(step, 0.0)) * _RELATIVE_ROUNDING < math.inf
        ):
            shares[step] = 1.0
        elif math.isfinite(deviation):
            shares.setdefault(step, 0.0)
    lowest = by_step(Role.ADVANTAGE_MIN)
    for step, highest in by_step(Role.ADVANTAGE_MAX).items():
        if step in lowest and math.isfinite(highest):
            shares.setdefault(step, float(highest == lowest[step] == 0))
    steps = array("q", sorted(shares))
    return steps, array("d", map(shares.__getitem__, steps))
