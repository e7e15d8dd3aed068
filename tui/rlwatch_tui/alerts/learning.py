"""Whether reward is rising, and by enough to matter. Every rule and the verdict ask here."""

from typing import NamedTuple

from rlwatch_tui.alerts.past import Past
from rlwatch_tui.stats.shift import Shift
from rlwatch_tui.stats.trend import trend
from rlwatch_tui.stats.windows import Window
from rlwatch_tui.trainers.roles import Role

# A gain is useful once it is this share of the run's scale.
_USEFUL_SHARE = 0.25
# A change since some step is measured from up to this many rows before that step.
_BASELINE_ROWS = 20
_REWARD_STD_ROWS = 200
_FULL_SAMPLE_ROWS = 20_000


class Learning(NamedTuple):
    reward: Shift
    # What a large change is in this run, whatever the reward's own scale and offset.
    scale: float

    @property
    def is_useful(self) -> bool:
        """Reward rose clearly, and by enough to justify a large change in the policy."""
        return self.reward.rose and self.reward.change >= _USEFUL_SHARE * self.scale

    @property
    def is_surely_small(self) -> bool:
        """Even two standard errors more would be no useful gain."""
        return self.reward.upper_bound <= _USEFUL_SHARE * self.scale

    @property
    def is_loss(self) -> bool:
        """Reward fell clearly, and by as much as a useful gain."""
        return self.reward.fell and -self.reward.change >= _USEFUL_SHARE * self.scale

    @property
    def is_absent(self) -> bool:
        return self.reward.shows_no_rise or self.is_surely_small


def learning(past: Past, since: float = 0) -> Learning:
    """How reward has changed from just before a step until now."""
    step = int(since)
    rows_since = past.count(Role.REWARD) - past.at(step - 1).count(Role.REWARD)
    baseline = past.rows_before(Role.REWARD, step, min(_BASELINE_ROWS, rows_since))
    whole_run = past.sample(Role.REWARD)
    window = past.sample(Role.REWARD, baseline.steps[0]) if baseline else whole_run
    return Learning(trend(window), _scale(past, whole_run))


def full_trend(past: Past, since: float = 0) -> Shift:
    """A thinned run can hide a small gain, so look at far more rows before saying there is none."""
    return trend(past.sample(Role.REWARD, since, _FULL_SAMPLE_ROWS))


def _scale(past: Past, rewards: Window) -> float:
    """The larger of the run's gain and the spread of its rewards."""
    if not rewards:
        return 0.0
    # The gain is from the first twentieth of the run to its last fifth.
    opening_rows = max(len(rewards) // 20, 3)
    gain = rewards[-4 * opening_rows :].mean - rewards[:opening_rows].mean
    reward_stds = past.last_rows(Role.REWARD_STD, _REWARD_STD_ROWS)
    spread = reward_stds.mean if reward_stds else 2 * rewards.noise
    return max(gain, spread)
