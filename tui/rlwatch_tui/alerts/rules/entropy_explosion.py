"""Entropy multiplies."""

import math

from rlwatch_tui.alerts.advice import (
    LOWER_LEARNING_RATE,
    advise,
)
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.learning import learning
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, Clear, Finding, Rule
from rlwatch_tui.stats.shift import CLEAR, level_shift
from rlwatch_tui.stats.windows import Window
from rlwatch_tui.text.formatting import number, times
from rlwatch_tui.trainers.roles import Role


class EntropyExplosion(Rule[float]):
    """The evidence is the lowest level that entropy held."""

    name = "entropy-explosion"
    traits = Traits(
        "Entropy is how varied the samples are. When it multiplies, the policy is sliding "
        "towards random text.",
        "entropy exploded",
        leads_to=(
            *("reward-collapse", "truncation", "length-shift", "zero-std", "kl-drift"),
            *("grad-spike", "slowdown", "dead-reward", "instability", "no-gradient", "plateau"),
            "kl-explosion",
        ),
        go_back=True,
        is_sign=True,
    )
    settings = ("ratio", "high_entropy")
    follows = (Role.ENTROPY,)
    confirm_looks = 2
    clear_looks = 5
    longest_stride = 20

    # Against its lowest level. At half that height it takes the ratio squared.
    ratio: float = 2.0
    high_entropy: float = 1.0

    def prepare(self, past: Past) -> None:
        self._high = self.high_entropy * past.tokens(Role.ENTROPY)
        self._lowest, self._trough = math.inf, Window((), ())

    def judge(self, past: Past) -> Finding[float] | Clear:
        recent = past.lately(Role.ENTROPY, 9)
        window = past.recent(Role.ENTROPY, 3 * past.rows_in(Role.ENTROPY, 9))
        if (
            not self.held
            and window.span >= 4
            and len(window) > 1
            and 0 < window.median < self._lowest
        ):
            self._lowest, self._trough = window.median, window
        low = self._lowest
        bar = min(max(low * self.ratio, self._high), max(low * self.ratio**2, self._high / 2))
        if not (recent and self._trough) or recent.median < low * (bar / low) ** self.ease:
            return FINE
        shift = level_shift(self._trough, recent, by_ratio=True)
        # With one group a row, the lowest of many medians is low by chance.
        if not self.held and shift.z < 2 * CLEAR:
            return FINE
        since = past.sample(Role.ENTROPY, self._trough.steps[0])
        onset = self.held.onset if self.held else shift.onset_in(since)
        is_earned = learning(past, onset).is_useful
        return Finding(Severity.INFO if is_earned else Severity.WARNING, onset, low)

    def explain(self, finding: Finding[float], past: Past) -> Wording:
        low, now = finding.evidence, past.lately(Role.ENTROPY, 9).median
        change = f"from {number(low, 2)} to {number(now, 2)} ({times(now / low)})"
        aside = ", while reward rose" * (finding.severity is Severity.INFO)
        return Wording(
            f"Entropy has climbed {change} since step {finding.onset:,}{aside}.",
            f"entropy {change}",
            advise(
                past,
                LOWER_LEARNING_RATE,
                "Set {entropy_bonus:0} to 0.",
                "Raise {kl_weight} to hold the policy nearer the reference.",
            ),
        )
