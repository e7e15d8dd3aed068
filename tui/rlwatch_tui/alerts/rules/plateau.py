"""Reward has not risen since the start, or in the last two thirds of the run.

A warning, once the stretch is long enough that a useful rise would have shown.
"""

import math
from enum import Enum

from rlwatch_tui.alerts.advice import READ_COMPLETIONS, advise
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.learning import Learning, full_trend, learning
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, Finding, NoFinding, Rule
from rlwatch_tui.stats.trend import trend
from rlwatch_tui.stats.windows import Window
from rlwatch_tui.text.formatting import from_to, number
from rlwatch_tui.trainers.roles import Role

_MIN_ROWS = 10
# From fewer rows than this, the noise is too uncertain to rule out a small gain.
_MIN_LEVEL_ROWS = 20
_TIED_ROWS = 50
_FAR_KL = 0.1


class Stretch(Enum):
    """The part of the run over which reward has been level."""

    WHOLE_RUN = "whole run"
    AFTER_A_GAIN = "after a gain"


class Plateau(Rule[Stretch]):
    name = "plateau"
    traits = Traits(
        "Reward has shown no rise for most of the run, over enough steps that a useful one "
        "would have shown.",
        "reward levelled off",
    )
    settings = ("least_steps",)
    follows = (Role.REWARD,)
    evaluations_to_fire = 2
    evaluations_to_resolve = 3
    evaluations_per_run = 25
    max_stride = 1000

    # For a run that has never gained. It takes longer if noise could hide a gain.
    least_steps: int = 200
    # A gain that noise could hide is too slow to matter if, kept up over the whole planned run, it
    # would come to this share of the run's scale. The plan counts as between so many times
    # `least_steps`, and as the longer if it is not known.
    ignorable_share: float = 0.5
    shortest_plan_factor: float = 2.5
    longest_plan_factor: float = 7
    # Reward that varies more than this many times its row-to-row noise fell far, or fell and came
    # back. That is no plateau.
    max_deviation_ratio: float = 1.2
    # A run that has gained must be level for this many times `least_steps`, and any rise in that
    # stretch must surely be under this share of the run's scale.
    after_gain_factor: float = 1.5
    max_late_gain: float = 0.1
    # With this many groups tied, the zero-std rule says more.
    max_tied_share: float = 0.8

    def judge(self, past: Past) -> Finding[Stretch] | NoFinding:
        ties = past.last_rows(Role.TIED, _TIED_ROWS)
        if ties and ties.mean >= self.max_tied_share:
            return FINE
        # What came before the rise that ended an earlier alert has been reported.
        rewards = past.sample(Role.REWARD, self.resolved_step)
        if len(rewards) < _MIN_ROWS or rewards.span < self.least_steps:
            return FINE
        if self.active_finding:
            if _has_risen_since(self.active_finding.onset, past):
                return FINE
            return self.active_finding

        gain = learning(past)
        if gain.reward.shows_no_rise and not self.resolved_step:
            if self._surely_never_rose(rewards, gain, past):
                return Finding(Severity.WARNING, rewards.steps[0], Stretch.WHOLE_RUN)
            return FINE
        last_two_thirds = rewards[len(rewards) // 3 :]
        if self._has_levelled_off(last_two_thirds, gain.scale):
            return Finding(Severity.WARNING, last_two_thirds.steps[0], Stretch.AFTER_A_GAIN)
        return FINE

    def _surely_never_rose(self, rewards: Window, gain: Learning, past: Past) -> bool:
        plan = max(past.planned_steps or math.inf, self.shortest_plan_factor * self.least_steps)
        plan = min(plan, self.longest_plan_factor * self.least_steps)
        ignorable_gain = self.ignorable_share * gain.scale * rewards.span / plan
        reward = full_trend(past)
        has_had_long_enough = reward.upper_bound <= ignorable_gain and reward.z <= 0
        return (
            (gain.is_surely_small or has_had_long_enough)
            and rewards.deviation <= self.max_deviation_ratio * rewards.noise
            and reward.shows_no_rise
        )

    def _has_levelled_off(self, rewards: Window, scale: float) -> bool:
        is_long = rewards.span >= self.after_gain_factor * self.least_steps
        if not is_long or len(rewards) < _MIN_LEVEL_ROWS:
            return False
        change = trend(rewards)
        is_level = change.shows_no_rise and not change.fell
        return is_level and change.upper_bound <= scale * self.max_late_gain

    def explain(self, finding: Finding[Stretch], past: Past) -> Wording:
        rewards = past.sample(Role.REWARD, finding.onset)
        change = trend(rewards)
        if change.fell:
            course = f"slipped {from_to(change.before, change.after)}"
        else:
            course = f"stayed near {number(rewards.mean)}"

        larger_groups = "Raise {group_size} for a clearer signal."
        if finding.evidence is Stretch.WHOLE_RUN:
            since = "the start"
            advice = [larger_groups, f"{READ_COMPLETIONS}: do the better ones get more reward?"]
            if not (change.fell or _has_moved_far(past)):
                advice.insert(
                    0, "Raise {learning_rate}; LoRA wants a higher one than full fine-tuning."
                )
        else:
            since = f"step {finding.onset:,}"
            advice = [
                "If this is good enough, stop here; otherwise add harder or more varied prompts.",
                larger_groups,
            ]
        return Wording(
            f"Reward has {course} since {since}, with no sign of learning.",
            f"reward {course}",
            advise(past, *advice),
        )


def _has_moved_far(past: Past) -> bool:
    """Then the steps are large enough, and a higher learning rate is no remedy."""
    kl = past.present(Role.KL)
    return bool(kl) and kl.median >= _FAR_KL * past.tokens_summed(Role.KL)


def _has_risen_since(onset: int, past: Past) -> bool:
    """A long plateau dilutes a late rise, so its later half is tried too."""
    halfway = (onset + past.step) / 2
    return learning(past, onset).reward.rose or learning(past, halfway).reward.rose
