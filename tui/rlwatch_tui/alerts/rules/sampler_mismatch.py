"""The sampler's and the trainer's probabilities diverge."""

import math
from functools import partial

from rlwatch_tui.alerts.advice import advise
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, Clear, Finding, Rule, slow_stride
from rlwatch_tui.stats.onset import onset_of
from rlwatch_tui.text import number
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.trainer import Trainer

_ROWS = 7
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
    )
    settings = ("log_gap", "probability_gap", "ratio")
    follows = tuple(_NAMES)
    clear_looks = 5

    # Rounding alone gives a few hundredths in log-probability. verl calls a gap in probability
    # under 0.005 normal, and one over 0.01 a fault.
    log_gap: float = 0.1
    probability_gap: float = 0.01
    # The mean importance ratio should be 1; this many times more or less is a fault.
    ratio: float = 1.3

    def prepare(self, trainer: Trainer) -> None:
        self._finding: Finding[Role] | None = None

    def judge(self, past: Past) -> Finding[Role] | Clear:
        self.stride = slow_stride(past, most=25)
        if self.firing and self._finding:
            role = self._finding.evidence
            window = past.recent(role, _ROWS)
            return FINE if window and self._excess(role, window.median) < 0.75 else self._finding
        for role in _NAMES:
            window = past.recent(role, _ROWS)
            if len(window) >= _ROWS - 2 and self._excess(role, window.median) >= 1:
                onset = onset_of(past.sample(role), partial(self._score, role))
                self._finding = Finding(Severity.WARNING, onset, role)
                return self._finding
        return FINE

    def _excess(self, role: Role, value: float) -> float:
        """1 at the threshold."""
        if role is Role.SAMPLER_RATIO:
            limit = max(abs(math.log(self.ratio)), 1e-9)
            return abs(math.log(value)) / limit if value > 0 else math.inf
        return value / (self.log_gap if role is Role.SAMPLER_GAP else self.probability_gap)

    def _score(self, role: Role, value: float) -> float:
        return 1 if self._excess(role, value) >= 0.75 else -1

    def explain(self, finding: Finding[Role], past: Past) -> Wording:
        role = finding.evidence
        window = past.recent(role, _ROWS)
        evidence = f"{_NAMES[role]} {number(window.median if window else math.nan, 2)}"
        return Wording(
            f"The sampler and the trainer have disagreed since step {finding.onset:,}: {evidence}.",
            evidence,
            advise(
                past,
                "Sample with {top_p} at 1.0 and no top-k.",
                "Correct for it per token: {correct_sampler}.",
                "Check that both use the same weights, precision and attention kernel.",
            ),
            wasted=0,
        )
