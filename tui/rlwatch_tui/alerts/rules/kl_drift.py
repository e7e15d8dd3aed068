"""KL keeps growing and reward does not."""

import math

from rlwatch_tui.alerts.advice import advise
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, UNSURE, Clear, Finding, Rule, slow_stride
from rlwatch_tui.text import number
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.trainer import Trainer

_LEAST_ROWS = 20


class KlDrift(Rule[float]):
    name = "kl-drift"
    traits = Traits(
        "The policy keeps moving away from the reference without earning more for it, so it "
        "may be losing abilities that the reward does not measure.",
        "KL drifted",
        leads_to=("plateau",),
    )
    settings = ("growth", "least_kl", "least_steps")
    follows = (Role.KL,)
    needs = (Role.REWARD,)
    confirm_looks = 3
    clear_looks = 4

    # Over the later half of the run, of at least `least_steps`, KL grows this many times.
    growth: float = 1.6
    least_kl: float = 0.1
    least_steps: int = 150
    # Reward's trend, in standard errors: below the first to fire, above the second to resolve.
    flat_errors: float = 1.5
    rising_errors: float = 3.5

    def prepare(self, trainer: Trainer) -> None:
        self._finding: Finding[float] | None = None
        self.least_kl *= trainer.kl_tokens

    def judge(self, past: Past) -> Finding[float] | Clear:
        self.stride = slow_stride(past)
        first = past.first(Role.KL, 1) or past.recent(Role.KL, 1)
        kl = past.sample(Role.KL, (first.steps[0] + past.step) / 2)
        if len(kl) < _LEAST_ROWS or kl.span < self.least_steps:
            return FINE
        quarter = len(kl) // 4
        start, middle, end = (w.median for w in (kl[:quarter], kl[quarter:-quarter], kl[-quarter:]))
        held = self._finding if self.firing else None
        growth = math.sqrt(self.growth) if held else self.growth
        # Growth in both halves tells a drift from a single leap.
        steady = held or (middle > start * growth**0.25 and end > middle * growth**0.25)
        if end < max(self.least_kl, start * growth) or not steady:
            return FINE
        rewards = past.sample(Role.REWARD, kl.steps[0])
        if len(rewards) < _LEAST_ROWS // 2:
            return UNSURE
        if rewards.trend.z > (self.rising_errors if held else self.flat_errors):
            return FINE
        self._finding = held or Finding(Severity.WARNING, kl.steps[0], start)
        return self._finding

    def explain(self, finding: Finding[float], past: Past) -> Wording:
        now = past.recent(Role.KL, _LEAST_ROWS).median
        change = f"from {number(finding.evidence, 2)} to {number(now, 2)}"
        return Wording(
            f"KL has grown {change} since step {finding.onset:,}, with no clear gain in reward.",
            f"KL {change}, reward level",
            advise(
                past,
                "Evaluate an earlier checkpoint against the latest; it may be as good.",
                "Raise {kl_weight} or lower {learning_rate}.",
            ),
        )
