"""The sampler and the trainer give the same tokens different probabilities.

A warning; info if the importance ratio is off but the tokens agree.
"""

import math

from rlwatch_tui.alerts.advice import advise
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, Finding, NoFinding, Rule
from rlwatch_tui.stats.shift import onset_where
from rlwatch_tui.text.formatting import number
from rlwatch_tui.trainers.roles import Role

_DESCRIPTIONS = {
    Role.SAMPLER_GAP: "log-probabilities differ by",
    Role.SAMPLER_PROBABILITY_GAP: "probabilities differ by",
    Role.SAMPLER_RATIO: "the mean importance ratio is",
}
_RECENT_STEPS = 5
# The mismatch is dated from when it reached this share of its threshold.
_ONSET_SHARE = 0.75


class SamplerMismatch(Rule[Role]):
    """The evidence is the metric that is past its threshold."""

    name = "sampler-mismatch"
    traits = Traits(
        "The engine that samples and the one that trains should give a token the same "
        "probability. When they do not, the gradient is for a policy that was not sampled.",
        "the sampler diverged",
        leads_to=("reward-collapse", "grad-spike", "no-gradient", "plateau", "entropy-explosion"),
        is_warning_sign=True,
    )
    settings = ("log_gap", "probability_gap", "ratio")
    follows = tuple(_DESCRIPTIONS)
    evaluations_to_resolve = 5
    max_stride = 25

    # Rounding alone gives a few hundredths in log-probability.
    log_gap: float = 0.1
    # verl calls a gap in probability under 0.005 normal, and one over 0.01 a fault.
    probability_gap: float = 0.01
    # The mean importance ratio should be 1; this many times more or less is a fault.
    ratio: float = 1.3

    def judge(self, past: Past) -> Finding[Role] | NoFinding:
        levels = {}
        for role in self.follows:
            if recent := past.last_steps(role, _RECENT_STEPS):
                levels[role] = recent.median
        for role, level in levels.items():
            if self._share_of_threshold(role, level) >= self.hysteresis_factor**0.5:
                return self._finding(role, levels, past)
        return FINE

    def _finding(self, role: Role, levels: dict[Role, float], past: Past) -> Finding[Role]:
        if self.active_finding and self.active_finding.evidence is role:
            return self.active_finding
        onset = onset_where(
            past.sample(role), lambda value: self._share_of_threshold(role, value) >= _ONSET_SHARE
        )
        # The gaps are tested first, so if one is logged it is small. Then the tokens agree, and
        # the ratio is that of a whole sequence.
        if role is Role.SAMPLER_RATIO and len(levels) > 1:
            return Finding(Severity.INFO, onset, role)
        return Finding(Severity.WARNING, onset, role)

    def _share_of_threshold(self, role: Role, value: float) -> float:
        if role is Role.SAMPLER_GAP:
            return value / self.log_gap
        if role is Role.SAMPLER_PROBABILITY_GAP:
            return value / self.probability_gap
        if value <= 0:
            return math.inf
        return abs(math.log(value)) / max(abs(math.log(self.ratio)), 1e-9)

    def explain(self, finding: Finding[Role], past: Past) -> Wording:
        role = finding.evidence
        level = past.present(role, finding.onset).median
        evidence = f"{_DESCRIPTIONS[role]} {number(level, 2)}"
        since = f"since step {finding.onset:,}"
        per_token = "Correct for it per token: {correct_sampler}."
        if finding.severity is Severity.INFO:
            message = f"Tokens agree, but {since} {evidence}: small gaps add up over a sequence."
            return Wording(message, evidence, advise(past, per_token))
        return Wording(
            f"The sampler and the trainer have disagreed {since}: {evidence}.",
            evidence,
            advise(
                past,
                "Sample with {top_p:1} at 1.0 and no top-k.",
                per_token,
                "Check that both use the same weights, precision and attention kernel.",
            ),
            wasted=0,
        )
