"""Entropy climbs to a multiple of its lowest level.

A warning; info if reward rose usefully with it. At the entropy of random text it is never info, and
is critical if reward was lost too.
"""

import math

from rlwatch_tui.alerts.advice import (
    LOWER_LEARNING_RATE,
    RAISE_KL_WEIGHT,
    READ_COMPLETIONS,
    Fallback,
    advise,
)
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.learning import learning
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, Finding, NoFinding, Rule, median_level
from rlwatch_tui.stats.shift import CLEAR, ratio_shift
from rlwatch_tui.stats.windows import Window
from rlwatch_tui.text.formatting import number, times
from rlwatch_tui.trainers.roles import Role

_RECENT_STEPS = 9
# The lowest level is the median of a window three times as long, or of what a young run has so far.
_TROUGH_LENGTH_RATIO = 3
_MIN_TROUGH_STEPS = 4
# Length is compared with this many rows before the onset, and quoted if it fell this many times.
_USUAL_LENGTH_ROWS = 20
_SHORTER_RATIO = 3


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
    may_be_critical = True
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
    # This is a choice among 150 equally likely tokens, which no readable text has.
    random_entropy: float = 5.0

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
        return Finding(self._severity(onset, recent.median, past), onset, self._lowest)

    def _severity(self, onset: int, level: float, past: Past) -> Severity:
        gain = learning(past, onset)
        if not self._is_random(level, past):
            return Severity.INFO if gain.is_useful else Severity.WARNING
        return Severity.CRITICAL if gain.is_loss or _earns_nothing(past) else Severity.WARNING

    def _is_random(self, entropy: float, past: Past) -> bool:
        return entropy >= self.random_entropy * past.tokens_summed(Role.ENTROPY)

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
        now = past.present(Role.ENTROPY, finding.onset).median
        change = f"from {number(lowest, 2)} to {number(now, 2)} ({times(now / lowest)})"
        message = f"Entropy has climbed {change} since step {finding.onset:,}"
        brief = f"entropy {change}"
        remedies = (LOWER_LEARNING_RATE, Fallback("Set {entropy_bonus:0} to 0."), RAISE_KL_WEIGHT)
        if finding.severity is Severity.INFO:
            return Wording(f"{message}, while reward rose.", brief, advise(past, *remedies))
        if not self._is_random(now, past):
            return Wording(f"{message}.", brief, advise(past, *remedies))

        message += ": the text is close to random, so the policy is already broken."
        first_advice = f"Go back to before step {finding.onset:,}."
        if learning(past, finding.onset).reward.rose:
            message += f" Reward rose all the same{_shrinking(finding.onset, past)}, so it is "
            message += "likely being gamed."
            first_advice = f"{READ_COMPLETIONS} to see what is paid, and mend the reward."
        return Wording(message, brief, advise(past, first_advice, *remedies), policy_is_broken=True)

    def describe_level(self, past: Past) -> str | None:
        return median_level(Role.ENTROPY, past)


def _earns_nothing(past: Past) -> bool:
    """Whether every recent row has the lowest reward of a run that has seen higher ones."""
    recent = past.last_steps(Role.REWARD, _RECENT_STEPS).values
    whole_run = past.sample(Role.REWARD).values
    return bool(recent) and max(recent) <= min(whole_run) < max(whole_run)


def _shrinking(onset: int, past: Past) -> str:
    """An aside on length, if it has collapsed since the onset."""
    earlier = past.rows_before(Role.LENGTH, onset, _USUAL_LENGTH_ROWS)
    now = past.present(Role.LENGTH)
    if not (earlier and now) or now.median * _SHORTER_RATIO > earlier.median:
        return ""
    return f" as completions shrank from {number(earlier.median)} to {number(now.median)} tokens"
