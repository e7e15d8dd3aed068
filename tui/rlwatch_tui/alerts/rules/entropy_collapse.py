"""Entropy falls near 0, and far below its peak.

A warning; info while reward still rises.
"""

from rlwatch_tui.alerts.advice import LOWER_LEARNING_RATE, READ_COMPLETIONS, advise, value_of
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, UNSURE, Finding, NoFinding, Rule, median_level
from rlwatch_tui.stats.shift import onset_where
from rlwatch_tui.stats.trend import trend
from rlwatch_tui.stats.windows import Window
from rlwatch_tui.text.formatting import number
from rlwatch_tui.trainers.roles import Role

_WINDOW_STEPS = 20
# Too few rows to judge: in the run, and left in the window once the zeros are dropped.
_MIN_RUN_ROWS = 3
_MIN_NONZERO_ROWS = 5
# The collapse is dated from when entropy came within this many times the threshold.
_ONSET_RATIO = 2
# Learning lowers entropy by degrees. A fall to this within so many rows is a damaged policy.
_VANISHED_ENTROPY = 1e-6
_SUDDEN_ROWS = 5


class EntropyCollapse(Rule[float]):
    """The evidence is entropy's peak level."""

    name = "entropy-collapse"
    traits = Traits(
        "Entropy is how varied the samples are. Near 0 the policy always writes the same thing, "
        "so it stops finding anything better.",
        "entropy collapsed",
        leads_to=("zero-std", "plateau"),
    )
    settings = ("low_entropy",)
    follows = (Role.ENTROPY,)
    evaluations_to_resolve = 5
    max_stride = 20

    low_entropy: float = 0.05
    # Some models start low, so entropy must also be this many times below the run's peak.
    fall_ratio: float = 10

    def prepare(self, past: Past) -> None:
        self._peak = 0.0
        self._low_entropy = self.low_entropy * past.tokens_summed(Role.ENTROPY)

    def judge(self, past: Past) -> Finding[float] | NoFinding:
        recent = past.last_rows(Role.ENTROPY, past.rows_for_steps(Role.ENTROPY, _WINDOW_STEPS))
        # A batch that is wholly masked logs exactly 0.
        nonzero = Window((), [value for value in recent.values if value])
        if len(nonzero) < min(len(recent), _MIN_NONZERO_ROWS) or past.row_count < _MIN_RUN_ROWS:
            return UNSURE
        # With one group a row, most values are low and a few are high. So the peak is a median,
        # which those few do not raise, and the present level is a mean, which they do.
        self._peak = max(self._peak, nonzero.median)
        threshold = min(self._low_entropy, self._peak / self.fall_ratio) / self.hysteresis_factor
        if nonzero.mean > threshold:
            return FINE

        if self.active_finding and self.active_finding.onset:
            onset = self.active_finding.onset
        else:
            entropies = past.sample(Role.ENTROPY)
            onset = onset_where(entropies, lambda entropy: entropy < _ONSET_RATIO * threshold)
        # The usual slow decline ends near 0 too, and is no fault while reward still rises.
        rewards = past.sample(Role.REWARD)
        if len(rewards) > 1 and trend(rewards.later_half()).shows_no_rise:
            return Finding(Severity.WARNING, onset, self._peak)
        return Finding(Severity.INFO, onset, self._peak)

    def explain(self, finding: Finding[float], past: Past) -> Wording:
        now = past.present(Role.ENTROPY, finding.onset).median
        change = f"{number(now, 2)}, down from {number(finding.evidence, 2)}"
        message = f"Entropy has been near 0 since step {finding.onset:,} ({change})"
        brief = f"entropy {change}"
        if _vanished_at_once(finding.onset, past):
            return Wording(
                f"{message}. It vanished at once, so an update has likely broken the policy.",
                brief,
                advise(past, LOWER_LEARNING_RATE, f"{READ_COMPLETIONS}."),
                policy_is_broken=True,
            )
        advice = ["Raise {entropy_bonus} a little.", "Raise {temperature}."]
        if value_of(past, "reuse") != 1:
            advice.append("If rollouts are reused, raise {upper_clip}.")
        message += ": the samples are almost all alike."
        return Wording(message, brief, advise(past, *advice), wasted=0)

    def describe_level(self, past: Past) -> str | None:
        return median_level(Role.ENTROPY, past)


def _vanished_at_once(onset: int, past: Past) -> bool:
    first_rows = past.first_rows(Role.ENTROPY, _SUDDEN_ROWS, since=onset)
    return bool(first_rows) and 0 < first_rows.median < _VANISHED_ENTROPY
