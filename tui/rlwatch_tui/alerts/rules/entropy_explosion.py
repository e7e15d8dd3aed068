"""Entropy multiplies."""

import math
from typing import NamedTuple

from rlwatch_tui.alerts.advice import LOWER_LEARNING_RATE, advise
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, Clear, Finding, Rule, slow_stride
from rlwatch_tui.alerts.spikes import log_spread
from rlwatch_tui.stats.onset import onset_beyond
from rlwatch_tui.text import number, times
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.trainer import Trainer

_RECENT_ROWS = 9


class Trough(NamedTuple):
    level: float
    step: int


class EntropyExplosion(Rule[Trough]):
    name = "entropy-explosion"
    traits = Traits(
        "Entropy is how varied the samples are. When it multiplies, the policy is sliding "
        "towards random text.",
        "entropy exploded",
        leads_to=(
            "reward-collapse",
            "truncation",
            "length-shift",
            "zero-std",
            "kl-drift",
            "grad-spike",
            "slowdown",
            "dead-reward",
        ),
        go_back=True,
    )
    settings = ("ratio", "high_entropy")
    follows = (Role.ENTROPY,)
    needs = (Role.REWARD,)
    confirm_looks = 2
    clear_looks = 5

    # Against its lowest level, in nats a token. At half that height it takes the ratio squared.
    ratio: float = 2.0
    high_entropy: float = 1.0

    def prepare(self, trainer: Trainer) -> None:
        self._trough = Trough(math.inf, 0)
        self._onset = 0

    def judge(self, past: Past) -> Finding[Trough] | Clear:
        self.stride = slow_stride(past, most=20)
        window = past.recent(Role.ENTROPY, 3 * _RECENT_ROWS)
        if len(window) < _RECENT_ROWS // 2:
            return FINE
        if not self.firing and 0 < window.median < self._trough.level:
            self._trough = Trough(window.median, window.steps[0])
        level, low = window[-_RECENT_ROWS:].median, self._trough.level
        bar = min(
            max(low * self.ratio, self.high_entropy),
            max(low * self.ratio**2, self.high_entropy / 2),
        )
        if level < (math.sqrt(bar * low) if self.firing else bar):
            return FINE
        if not self.firing:
            # With one group a row, the lowest of many medians is low by chance.
            if math.log(level / low) < 3 * log_spread(window[-_RECENT_ROWS:]):
                return FINE
            self._onset = onset_beyond(past.sample(Role.ENTROPY, self._trough.step), low, level)
        severity = Severity.INFO if past.reward_change(self._onset) > 3 else Severity.WARNING
        return Finding(severity, self._onset, self._trough)

    def explain(self, finding: Finding[Trough], past: Past) -> Wording:
        low, now = finding.evidence.level, past.recent(Role.ENTROPY, _RECENT_ROWS).median
        change = f"from {number(low, 2)} to {number(now, 2)} ({times(now / low)})"
        aside = ", while reward rose" if finding.severity is Severity.INFO else ""
        return Wording(
            f"Entropy has climbed {change} since step {finding.onset:,}{aside}.",
            f"entropy {change}",
            advise(
                past,
                "If {entropy_bonus} is above 0, set it to 0.",
                LOWER_LEARNING_RATE,
                "If you raised {upper_clip}, lower it again.",
            ),
        )
