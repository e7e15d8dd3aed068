"""Entropy climbs to a multiple of its lowest level.

A warning; info if reward rose usefully with it.
"""

import math

from rlwatch_tui.alerts.advice import LOWER_LEARNING_RATE, advise
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.learning import learning
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, Finding, NoFinding, Rule
from rlwatch_tui.stats.shift import CLEAR, ratio_shift
from rlwatch_tui.stats.windows import Window
from rlwatch_tui.text.formatting import number, times
from rlwatch_tui.trainers.roles import Role

_RECENT_STEPS = 9
# The lowest level is the median of a window three times as long, or of what a young run has so far.
_TROUGH_LENGTH_RATIO = 3
_MIN_TROUGH_STEPS = 4


class EntropyExplosion(Rule[float]):
    """The evidence is entropy's lowest level."""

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
            "instability",
            "no-gradient",
            "plateau",
            "kl-explosion",
        ),
        go_back=True,
        is_warning_sign=True,
    )
    settings = ("ratio", "high_entropy")
    follows = (Role.ENTROPY,)
    evaluations_to_fire = 2
    evaluations_to_resolve = 5
    max_stride = 20

    # Entropy must reach `ratio` times its lowest level and `high_entropy`. Half of `high_entropy`
    # is enough if it has grown by the ratio squared.
    ratio: float = 2.0
    high_entropy: float = 1.0
    # In standard errors. High, since in a noisy run the lowest of many medians is low by chance.
    min_z: float = 2 * CLEAR

    def prepare(self, past: Past) -> None:
        self._high_entropy = self.high_entropy * past.tokens_summed(Role.ENTROPY)
        # The lowest level so far, and the rows whose median it is.
        self._lowest = math.inf
        self._trough = Window((), ())

    def judge(self, past: Past) -> Finding[float] | NoFinding:
        active = self.active_finding
        if not active:
            self._update_trough(past)
        recent = past.last_steps(Role.ENTROPY, _RECENT_STEPS)
        if not (recent and self._trough) or recent.median < self._threshold():
            return FINE
        if active:
            onset = active.onset
        else:
            rise = ratio_shift(self._trough, recent)
            if rise.z < self.min_z:
                return FINE
            onset = rise.onset_in(past.sample(Role.ENTROPY, self._trough.steps[0]))
        severity = Severity.INFO if learning(past, onset).is_useful else Severity.WARNING
        return Finding(severity, onset, self._lowest)

    def _update_trough(self, past: Past) -> None:
        rows = _TROUGH_LENGTH_RATIO * past.rows_for_steps(Role.ENTROPY, _RECENT_STEPS)
        window = past.last_rows(Role.ENTROPY, rows)
        is_long_enough = window.span >= _MIN_TROUGH_STEPS and len(window) > 1
        if is_long_enough and 0 < window.median < self._lowest:
            self._lowest = window.median
            self._trough = window

    def _threshold(self) -> float:
        lowest = self._lowest
        to_fire = min(
            max(lowest * self.ratio, self._high_entropy),
            max(lowest * self.ratio**2, self._high_entropy / 2),
        )
        return lowest * math.pow(to_fire / lowest, self.hysteresis_factor)

    def explain(self, finding: Finding[float], past: Past) -> Wording:
        lowest = finding.evidence
        now = past.last_steps(Role.ENTROPY, _RECENT_STEPS).median
        change = f"from {number(lowest, 2)} to {number(now, 2)} ({times(now / lowest)})"
        message = f"Entropy has climbed {change} since step {finding.onset:,}"
        if finding.severity is Severity.INFO:
            message += ", while reward rose"
        return Wording(
            f"{message}.",
            f"entropy {change}",
            advise(
                past,
                LOWER_LEARNING_RATE,
                "Set {entropy_bonus:0} to 0.",
                "Raise {kl_weight} to hold the policy nearer the reference.",
            ),
        )
