"""Several weak signs at once, of the kinds that come before a collapse."""

from rlwatch_tui.alerts.advice import READ_COMPLETIONS, advise
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.learning import learning
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, Clear, Finding, Rule
from rlwatch_tui.stats.shift import CLEAR, Shift, level_shift
from rlwatch_tui.store.history import History
from rlwatch_tui.store.series import SeriesView
from rlwatch_tui.text.formatting import listing, number
from rlwatch_tui.trainers.roles import Role

# For each sign, how many times its earlier level it must be, and the level below which it is none.
_SIGNS = {
    Role.ENTROPY: (1.6, 0.1),
    Role.LENGTH: (1.6, 0.0),
    Role.GRAD_NORM: (2.5, 0.0),
    Role.KL: (3.0, 0.1),
    Role.SAMPLER_GAP: (2.0, 0.02),
    Role.SAMPLER_PROBABILITY_GAP: (2.0, 0.005),
}
Signs = dict[Role, Shift]


class Instability(Rule[Signs]):
    name = "instability"
    traits = Traits(
        "Entropy, length, the gradient norm, KL and the sampler's gap each wander in healthy runs. "
        "When several move at once and reward gains nothing, a collapse sometimes follows.",
        "the policy became unstable",
        is_sign=True,
    )
    settings = ("signs",)
    follows = (Role.REWARD,)
    confirm_looks = 2
    clear_looks = 8
    longest_stride = 16

    signs: int = 2

    def followed(self, history: History) -> tuple[str, SeriesView] | None:
        return super().followed(history) if len(_SIGNS.keys() & history.roles.keys()) > 1 else None

    def lacks(self, history: History) -> str:
        return "two of entropy, length, grad norm and KL"

    def judge(self, past: Past) -> Finding[Signs] | Clear:
        logged = [role for role in _SIGNS if past.count(role)]
        signs: Signs = {}
        for checked, role in enumerate(logged):
            if len(signs) + len(logged) - checked >= self.signs and (
                shift := self._sign(role, past)
            ):
                signs[role] = shift
        if len(signs) < self.signs:
            return FINE
        onsets = (shift.onset_in(past.recent(role, 60)) for role, shift in signs.items())
        onset = self.held.onset if self.held else min(onsets)
        reward = learning(past, onset).reward
        if not (not reward.rose if self.held else reward.shows_no_rise):
            return FINE
        return Finding(Severity.WARNING, onset, signs)

    def _sign(self, role: Role, past: Past) -> Shift | None:
        ratio, least = _SIGNS[role][0] ** self.ease, _SIGNS[role][1] * past.tokens(role)
        recent = past.lately(role, 8)
        if not recent or abs(now := recent.median) < least:
            return None
        earlier = past.recent(role, 5 * len(recent), skip=len(recent))
        if len(earlier) < len(recent) or (usual := earlier.median) <= 0:
            return None
        if role is Role.KL and max(recent.values) < 0:
            # An estimate that stays negative means that the samples no longer fit the policy.
            return Shift(usual, now)
        if now < usual * ratio and not (role is Role.LENGTH and now * ratio <= usual):
            return None
        shift = level_shift(earlier, recent, by_ratio=True)
        return shift if abs(shift.z) >= CLEAR * self.ease else None

    def explain(self, finding: Finding[Signs], past: Past) -> Wording:
        signs = finding.evidence
        moves = [
            f"{role.label} from {number(shift.before, 2)} to {number(shift.after, 2)}"
            for role, shift in signs.items()
        ]
        return Wording(
            f"The policy has been unsettled since about step {finding.onset:,}, with no gain in "
            f"reward: of late, {listing(moves)}. A collapse can follow such signs, but need not.",
            f"{listing([role.label for role in signs])} moved",
            advise(past, f"{READ_COMPLETIONS}.", "If it goes on, lower {learning_rate}."),
            wasted=0,
        )
