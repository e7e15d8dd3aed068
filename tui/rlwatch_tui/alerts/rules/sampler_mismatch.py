"""The sampler's and the trainer's probabilities diverge."""

import math

from rlwatch_tui.alerts.advice import (
    advise,
)
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, Clear, Finding, Rule
from rlwatch_tui.stats.onset import onset_of
from rlwatch_tui.text.formatting import number
from rlwatch_tui.trainers.roles import Role

_NAMES = {
    Role.SAMPLER_GAP: "log-probabilities differ by",
    Role.SAMPLER_PROBABILITY_GAP: "probabilities differ by",
    Role.SAMPLER_RATIO: "the mean importance ratio is",
}


class SamplerMismatch(Rule[Role]):
    name = "sampler-mismatch"
    traits = Traits(
        "The engine that samples and the one that trains should give a token the same "
        "probability. When they do not, the gradient is for a policy that was not sampled.",
        "the sampler diverged",
        leads_to=("reward-collapse", "grad-spike", "no-gradient", "plateau", "entropy-explosion"),
        is_sign=True,
    )
    settings = ("log_gap", "probability_gap", "ratio")
    follows = tuple(_NAMES)
    clear_looks = 5
    longest_stride = 25

    # Rounding alone gives a few hundredths in log-probability. verl calls a gap in probability
    # under 0.005 normal, and one over 0.01 a fault.
    log_gap: float = 0.1
    probability_gap: float = 0.01
    # The mean importance ratio should be 1; this many times more or less is a fault.
    ratio: float = 1.3

    def judge(self, past: Past) -> Finding[Role] | Clear:
        levels = {role: each.median for role in _NAMES if (each := past.lately(role, 5))}
        bar = self.ease**0.5
        role = next(
            (role for role, level in levels.items() if self._excess(role, level) >= bar), None
        )
        if role is None:
            return FINE
        if self.held and self.held.evidence is role:
            return self.held
        onset = onset_of(past.sample(role), lambda v: 1 if self._excess(role, v) >= 0.75 else -1)
        # If a gap is logged, it is small: the tokens agree, and the ratio is a whole sequence's.
        tokens_agree = role is Role.SAMPLER_RATIO and len(levels) > 1
        return Finding(Severity.INFO if tokens_agree else Severity.WARNING, onset, role)

    def _excess(self, role: Role, value: float) -> float:
        """1 at the threshold."""
        if role is Role.SAMPLER_RATIO:
            limit = max(abs(math.log(self.ratio)), 1e-9)
            return abs(math.log(value)) / limit if value > 0 else math.inf
        return value / (self.log_gap if role is Role.SAMPLER_GAP else self.probability_gap)

    def explain(self, finding: Finding[Role], past: Past) -> Wording:
        role, since = finding.evidence, f"since step {finding.onset:,}"
        evidence = f"{_NAMES[role]} {number(past.sample(role, finding.onset).median, 2)}"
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
