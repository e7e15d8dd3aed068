"""Whether reward is rising, and by enough to matter. Every rule and the verdict ask here."""

from typing import NamedTuple

from rlwatch_tui.alerts.past import Past
from rlwatch_tui.stats.shift import Shift
from rlwatch_tui.stats.trend import trend
from rlwatch_tui.stats.windows import Window
from rlwatch_tui.trainers.roles import Role

# A gain is useful from this part of the run's scale on.
_USEFUL = 0.25
_ROWS_BEFORE = 20
_SPREAD_ROWS = 200
_FULL_ROWS = 20_000


class Learning(NamedTuple):
    reward: Shift
    # What a large change is in this run, whatever the reward's own scale and offset.
    scale: float

    @property
    def is_useful(self) -> bool:
        """Reward rose clearly, and by enough to pay for a large change in the policy."""
        return self.reward.rose and self.reward.change >= _USEFUL * self.scale

    @property
    def is_surely_small(self) -> bool:
        """Even two standard errors more would be no useful gain."""
        return self.reward.most <= _USEFUL * self.scale

    @property
    def is_lost(self) -> bool:
        return self.reward.fell and -self.reward.change >= _USEFUL * self.scale

    @property
    def is_absent(self) -> bool:
        return self.reward.shows_no_rise or self.is_surely_small


def learning(past: Past, since: float = 0) -> Learning:
    """From just before a step until now."""
    lead = min(_ROWS_BEFORE, past.count(Role.REWARD) - past.at(int(since) - 1).count(Role.REWARD))
    before = past.before(Role.REWARD, int(since), lead)
    whole = past.sample(Role.REWARD)
    window = past.sample(Role.REWARD, before.steps[0]) if before else whole
    return Learning(trend(window), _scale(past, whole))


def shows_no_rise_in_full(past: Past, since: float = 0) -> bool:
    """A thinned run can hide a small gain, so look at far more rows before saying there is none."""
    return trend(past.sample(Role.REWARD, since, _FULL_ROWS)).shows_no_rise


def _scale(past: Past, whole: Window) -> float:
    """The larger of the run's gain and the spread of its rewards."""
    if not whole:
        return 0.0
    spreads = past.recent(Role.REWARD_STD, _SPREAD_ROWS)
    part = max(len(whole) // 20, 3)
    gain = whole[-4 * part :].mean - whole[:part].mean
    return max(gain, spreads.mean if spreads else 2 * whole.noise)
