"""Entropy falls near 0."""

from rlwatch_tui.alerts.advice import advise, value_of
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, UNSURE, Clear, Finding, Rule
from rlwatch_tui.stats.onset import onset_of
from rlwatch_tui.stats.trend import trend
from rlwatch_tui.stats.windows import Window
from rlwatch_tui.text.formatting import number
from rlwatch_tui.trainers.roles import Role


class EntropyCollapse(Rule[float]):
    """The evidence is the highest level that entropy held."""

    name = "entropy-collapse"
    traits = Traits(
        "Entropy is how varied the samples are. Near 0 the policy always writes the same thing, "
        "so it stops finding anything better.",
        "entropy collapsed",
        leads_to=("zero-std", "plateau"),
    )
    settings = ("low_entropy",)
    follows = (Role.ENTROPY,)
    clear_looks = 5
    longest_stride = 20

    # Some models start low, so it must also be under a tenth of the run's peak.
    low_entropy: float = 0.05

    def prepare(self, past: Past) -> None:
        self._peak, self._low = 0.0, self.low_entropy * past.tokens(Role.ENTROPY)

    def judge(self, past: Past) -> Finding[float] | Clear:
        # A batch that is wholly masked logs exactly 0.
        rows = past.recent(Role.ENTROPY, past.rows_in(Role.ENTROPY, 20))
        window = Window((), [value for value in rows.values if value])
        if len(window) < min(len(rows), 5) or past.rows < 3:
            return UNSURE
        # With one group a row most values are low, so a peak must be usual and a low level whole.
        self._peak = max(self._peak, window.median)
        bar = min(self._low, self._peak / 10) / self.ease
        if window.mean > bar:
            return FINE
        onset = self.held.onset if self.held else None
        onset = onset or onset_of(past.sample(Role.ENTROPY), lambda v: 1 if v < 2 * bar else -1)
        # The usual slow decline ends here too, and is no fault while reward still rises.
        rewards = past.sample(Role.REWARD)
        is_stuck = len(rewards) > 1 and trend(rewards[len(rewards) // 2 :]).shows_no_rise
        return Finding(Severity.WARNING if is_stuck else Severity.INFO, onset, self._peak)

    def explain(self, finding: Finding[float], past: Past) -> Wording:
        now = past.since(Role.ENTROPY, finding.onset, 10).median
        change = f"{number(now, 2)}, down from {number(finding.evidence, 2)}"
        return Wording(
            f"Entropy has been near 0 since step {finding.onset:,} ({change}): the samples are "
            "almost all alike.",
            f"entropy {change}",
            advise(
                past,
                "Raise {entropy_bonus} a little.",
                "Raise {temperature}.",
                "If rollouts are reused, raise {upper_clip}." * (value_of(past, "reuse") != 1),
            ),
            wasted=0,
        )
