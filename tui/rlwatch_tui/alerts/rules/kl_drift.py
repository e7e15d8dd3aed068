"""KL keeps growing while reward does not, or it grew far early on for little reward.

A warning. A single leap is no drift.
"""

import math

from rlwatch_tui.alerts.advice import Fallback, advise
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.learning import full_trend, learning
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, Finding, NoFinding, Rule, median_level
from rlwatch_tui.stats.shift import Shift, onset_where
from rlwatch_tui.stats.windows import Window
from rlwatch_tui.text.formatting import number
from rlwatch_tui.trainers.roles import Role

_RECENT_ROWS = 20
_OPENING_ROWS = 3
_MIN_LATE_ROWS = 8


class KlDrift(Rule[float]):
    """The evidence is KL's level when the drift began."""

    name = "kl-drift"
    traits = Traits(
        "The policy keeps moving away from the reference without earning more for it, so it "
        "may be losing abilities that the reward does not measure.",
        "KL drifted",
        leads_to=("plateau",),
        is_warning_sign=True,
    )
    settings = ("growth", "least_kl", "least_steps")
    follows = (Role.KL,)
    needs = (Role.REWARD,)
    evaluations_to_fire = 4
    evaluations_to_resolve = 4
    evaluations_per_run = 25
    max_stride = 1000

    # Over the later half of the run, of at least `least_steps`, KL grows this many times.
    growth: float = 1.6
    least_kl: float = 0.1
    least_steps: int = 150
    # Or it is now this many times its opening level, and this many times `least_kl`.
    far_ratio: float = 10
    # A gain in reward of this share of the run's scale is worth the drift.
    worthwhile_gain: float = 0.5

    def judge(self, past: Past) -> Finding[float] | NoFinding:
        least_kl = self.least_kl * past.tokens_summed(Role.KL)
        if past.last_rows(Role.KL, _RECENT_ROWS).median < least_kl * self.hysteresis_factor:
            return FINE
        whole = past.sample(Role.KL, self.resolved_step)
        late = whole.later_half()
        if len(late) < _MIN_LATE_ROWS or whole.span < self.least_steps:
            return FINE
        quarter = len(late) // 4
        late_rise = Shift(late[:quarter].median, late[-quarter:].median)
        keeps_growing = self._keeps_growing(late, late_rise, least_kl)
        if keeps_growing and self._is_reward_level(late, late_rise, past):
            return self.active_finding or Finding(Severity.WARNING, late.steps[0], late_rise.before)
        whole_rise = Shift(whole[:_OPENING_ROWS].median, late_rise.after)
        is_far = (
            whole_rise.after >= self.far_ratio * least_kl and whole_rise.ratio >= self.far_ratio
        )
        if is_far and self._gained_little(whole, whole_rise, past):
            return self.active_finding or _since_it_left(whole, least_kl, past)
        return FINE

    def _keeps_growing(self, late: Window, rise: Shift, least_kl: float) -> bool:
        growth: float = self.growth**self.hysteresis_factor
        if rise.after < max(least_kl, rise.before * growth) or late.span < self.least_steps:
            return False
        if self.active_finding:
            return True
        # On a log scale, a drift has at least a quarter of its growth in each half. A leap has not.
        first_half = Shift(rise.before, late.median).ratio
        second_half = Shift(late.median, rise.after).ratio
        return min(first_half, second_half) > math.pow(max(rise.ratio, growth), 1 / 4)

    def _is_reward_level(self, late: Window, rise: Shift, past: Past) -> bool:
        since = late.steps[0]
        gain = learning(past, since)
        if self.active_finding:
            return not gain.reward.rose
        # KL that grows at an even pace from 0 passes `growth` in any run, so it needs surer proof.
        if rise.ratio < self.growth**2 and not gain.is_surely_small:
            return False
        return (
            gain.reward.shows_no_rise
            and gain.reward.upper_bound <= gain.scale * self.worthwhile_gain
            and full_trend(past, since).shows_no_rise
        )

    def _gained_little(self, whole: Window, rise: Shift, past: Past) -> bool:
        gain = learning(past)
        if gain.reward.change >= gain.scale * self.worthwhile_gain:
            return False
        # Reward that was gained before KL went far, and then lost, is a collapse and no drift.
        if learning(past.at(rise.onset_in(whole))).is_useful:
            return False
        return not learning(past, whole.later_half().steps[0]).reward.rose

    def explain(self, finding: Finding[float], past: Past) -> Wording:
        now = past.present(Role.KL).median
        change = f"from {number(finding.evidence, 2)} to {number(now, 2)}"
        return Wording(
            f"KL has grown {change} since step {finding.onset:,}, for little or no more reward.",
            f"KL {change}, reward level",
            advise(
                past,
                "Evaluate an earlier checkpoint against the latest; it may be as good.",
                Fallback("Raise {kl_weight} or lower {learning_rate}."),
            ),
        )

    def describe_level(self, past: Past) -> str | None:
        return median_level(Role.KL, past)


def _since_it_left(whole: Window, harmless_kl: float, past: Past) -> Finding[float]:
    """Dates a drift from when KL left its harmless level, which need not be the start."""
    onset = onset_where(whole, lambda kl: kl >= harmless_kl)
    before = past.rows_before(Role.KL, onset, _RECENT_ROWS) or whole[:_OPENING_ROWS]
    return Finding(Severity.WARNING, onset, before.median)
