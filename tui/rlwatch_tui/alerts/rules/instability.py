"""Several weak signs at once, of the kinds that come before a collapse, with no rise in reward.

A warning.
"""

from typing import NamedTuple

from rlwatch_tui.alerts.advice import READ_COMPLETIONS, Fallback, advise
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.learning import learning
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, Finding, NoFinding, Rule
from rlwatch_tui.stats.shift import CLEAR, Shift, ratio_shift
from rlwatch_tui.store.history import History
from rlwatch_tui.store.series import SeriesView
from rlwatch_tui.text.formatting import listing, number
from rlwatch_tui.trainers.roles import Role

_RECENT_STEPS = 8
# The recent rows are compared with this many times as many rows before them.
_EARLIER_LENGTH_RATIO = 5
_ONSET_SEARCH_ROWS = 60
# The message gives each metric's level in this many rows before the onset.
_BASELINE_ROWS = 10


class _Threshold(NamedTuple):
    # A metric is a sign once it is `ratio` times its earlier level, and at least `min_level`.
    ratio: float
    min_level: float = 0.0


_THRESHOLDS = {
    Role.ENTROPY: _Threshold(ratio=1.6, min_level=0.1),
    # Length counts whether it rises or falls.
    Role.LENGTH: _Threshold(ratio=1.6),
    Role.GRAD_NORM: _Threshold(ratio=2.5),
    Role.KL: _Threshold(ratio=3.0, min_level=0.1),
    Role.SAMPLER_GAP: _Threshold(ratio=2.0, min_level=0.02),
    Role.SAMPLER_PROBABILITY_GAP: _Threshold(ratio=2.0, min_level=0.005),
}
Signs = dict[Role, Shift]


class Instability(Rule[Signs]):
    name = "instability"
    traits = Traits(
        "Entropy, length, the gradient norm, KL and the sampler's gap each wander in healthy runs. "
        "When several move at once and reward gains nothing, a collapse sometimes follows.",
        "the policy became unstable",
        is_warning_sign=True,
    )
    settings = ("signs",)
    follows = (Role.REWARD,)
    evaluations_to_fire = 2
    evaluations_to_resolve = 8
    max_stride = 16

    # One metric alone often moves in a healthy run.
    signs: int = 2

    def followed(self, history: History) -> tuple[str, SeriesView] | None:
        if len(_THRESHOLDS.keys() & history.roles.keys()) > 1:
            return super().followed(history)
        return None

    def lacks(self, history: History) -> str:
        return "two of entropy, length, grad norm and KL"

    def judge(self, past: Past) -> Finding[Signs] | NoFinding:
        signs = self._find_signs(past)
        if len(signs) < self.signs:
            return FINE
        if self.active_finding:
            onset = self.active_finding.onset
            is_gaining = learning(past, onset).reward.rose
        else:
            onset = min(
                shift.onset_in(past.last_rows(role, _ONSET_SEARCH_ROWS))
                for role, shift in signs.items()
            )
            # A faint rise is enough to keep the alert off, but only a clear one ends it.
            is_gaining = not learning(past, onset).reward.shows_no_rise
        if is_gaining:
            return FINE
        return Finding(Severity.WARNING, onset, signs)

    def _find_signs(self, past: Past) -> Signs:
        """Gives up as soon as too few metrics are left to make enough signs."""
        logged = [role for role in _THRESHOLDS if past.count(role)]
        signs: Signs = {}
        for checked, role in enumerate(logged):
            unchecked = len(logged) - checked
            if len(signs) + unchecked < self.signs:
                break
            if shift := self._sign(role, past):
                signs[role] = shift
        return signs

    def _sign(self, role: Role, past: Past) -> Shift | None:
        threshold = _THRESHOLDS[role]
        recent = past.last_steps(role, _RECENT_STEPS)
        if not recent:
            return None
        now = recent.median
        if abs(now) < threshold.min_level * past.tokens_summed(role):
            return None
        earlier = past.last_rows(role, _EARLIER_LENGTH_RATIO * len(recent), skip=len(recent))
        if len(earlier) < len(recent):
            return None
        usual = earlier.median
        if usual <= 0:
            return None
        if role is Role.KL and max(recent.values) < 0:
            # An estimate that stays negative means that the samples no longer fit the policy.
            return Shift(usual, now)
        ratio = threshold.ratio**self.hysteresis_factor
        has_shortened = role is Role.LENGTH and now * ratio <= usual
        if now < usual * ratio and not has_shortened:
            return None
        shift = ratio_shift(earlier, recent)
        if abs(shift.z) >= CLEAR * self.hysteresis_factor:
            return shift
        return None

    def explain(self, finding: Finding[Signs], past: Past) -> Wording:
        signs = finding.evidence
        moves = []
        for role, shift in signs.items():
            earlier = past.rows_before(role, finding.onset, _BASELINE_ROWS)
            before = earlier.median if earlier else shift.before
            now = past.present(role).median
            moves.append(f"{role.label} from {number(before, 2)} to {number(now, 2)}")
        return Wording(
            f"The policy has been unsettled since about step {finding.onset:,}, with no gain in "
            f"reward: {listing(moves)}.",
            f"{listing([role.label for role in signs])} moved",
            advise(past, f"{READ_COMPLETIONS}.", Fallback("If it goes on, lower {learning_rate}.")),
            wasted=0,
        )

    def describe_level(self, past: Past) -> str | None:
        return "no further change"
