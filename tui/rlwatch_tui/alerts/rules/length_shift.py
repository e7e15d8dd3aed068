"""Completions become several times shorter or longer.

A warning if reward gained little or nothing with it; otherwise info.
"""

import math

from rlwatch_tui.alerts.advice import READ_COMPLETIONS, advise, value_of
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.learning import Learning, learning
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, UNSURE, Finding, NoFinding, Rule, median_level
from rlwatch_tui.stats.shift import Shift, ratio_shift
from rlwatch_tui.stats.windows import Window
from rlwatch_tui.text.formatting import number
from rlwatch_tui.trainers.roles import Role

_RECENT_STEPS = 10
_USUAL_ROWS = 100
# Once the run is twice as long as at the onset, plus this many steps, a shift that came with more
# reward is simply the new length, and stays info.
_FINAL_AFTER_STEPS = 100


class LengthShift(Rule[float]):
    """The evidence is the usual length."""

    name = "length-shift"
    traits = Traits(
        "Completions have become several times shorter or longer. That is fine if reward rose "
        "with it, and otherwise a sign of giving up, rambling or a length bias in the loss.",
        "length shifted",
        leads_to=("truncation", "slowdown"),
        is_warning_sign=True,
    )
    settings = ("ratio",)
    follows = (Role.LENGTH,)
    evaluations_to_fire = 2
    evaluations_to_resolve = 5
    max_stride = 20

    # Length must change by `ratio` against the rows just before, or by `opening_factor` times as
    # much against the start of the run.
    ratio: float = 2.0
    opening_factor: float = 1.5
    # In standard errors.
    min_z: float = 5.0
    # A length within this ratio of the run's opening length is a recovery, and not a shift.
    recovery_ratio: float = 1.2
    # In its first steps, a model settles into the format that is asked of it. A shift that begins
    # then is a warning only if reward fell, or if it reaches `ratio` cubed.
    settling_steps: int = 20

    def judge(self, past: Past) -> Finding[float] | NoFinding:
        recent = past.last_steps(Role.LENGTH, _RECENT_STEPS)
        if not recent:
            return UNSURE
        active = self.active_finding
        if active:
            onset = active.onset
            usual = active.evidence
        elif found := self._find_shift(recent, past):
            onset, usual = found
        else:
            return FINE
        fold_change = _fold_change(usual, recent.median)
        if fold_change < self.ratio**self.hysteresis_factor:
            return FINE
        if (
            active
            and active.severity is Severity.INFO
            and past.step > 2 * onset + _FINAL_AFTER_STEPS
        ):
            return active

        gain = _gain_around(onset, past)
        is_settling = onset <= self.settling_steps and fold_change < self.ratio**3
        is_unrewarded = gain.is_loss if is_settling else gain.is_absent
        if is_unrewarded and past.count(Role.REWARD):
            return Finding(Severity.WARNING, onset, usual)
        return Finding(Severity.INFO, onset, usual)

    def _find_shift(self, recent: Window, past: Past) -> tuple[int, float] | None:
        """The onset, and the usual length before it."""
        earlier = past.last_rows(Role.LENGTH, _USUAL_ROWS, skip=len(recent))
        if len(earlier) < len(recent):
            return None
        opening = past.first_rows(Role.LENGTH, len(recent))
        if _fold_change(opening.median, recent.median) < self.recovery_ratio:
            return None
        for usual, ratio in ((earlier, self.ratio), (opening, self.opening_factor * self.ratio)):
            if usual.median > 0 and _fold_change(usual.median, recent.median) >= ratio:
                shift = ratio_shift(usual, recent)
                if abs(shift.z) >= self.min_z:
                    return shift.onset_in(past.sample(Role.LENGTH, usual.steps[0])), shift.before
        return None

    def explain(self, finding: Finding[float], past: Past) -> Wording:
        usual = finding.evidence
        now = past.present(Role.LENGTH, finding.onset).median
        amounts = f"{number(usual)} to {number(now)} tokens"
        verb = "grown" if now > usual else "shrunk"
        clause = "completions grew" if now > usual else "completions shrank"
        change = f"{verb} from {amounts}"
        message = f"Completions have {change} since step {finding.onset:,}"
        if finding.severity is Severity.INFO:
            if _gain_around(finding.onset, past).reward.rose:
                message += ", while reward rose"
            return Wording(f"{message}.", amounts, clause=clause)

        advice = [f"{READ_COMPLETIONS}."]
        if now < usual:
            advice.append(
                "Check whether the reward favours short answers, or punishes cut-off ones."
            )
        else:
            advice.append("Penalise overlong completions in the reward.")
        if value_of(past, "token_loss"):
            advice.append("Average the loss over tokens, not sequences: {token_loss}.")
        if _gain_around(finding.onset, past).is_loss:
            message += ", while reward fell."
        else:
            message += ", with little or no gain in reward."
        return Wording(message, change, advise(past, *advice), wasted=0, clause=clause)

    def describe_level(self, past: Past) -> str | None:
        return median_level(Role.LENGTH, past)


def _gain_around(onset: int, past: Past) -> Learning:
    """Counted from well before the onset, since reward may have risen before length moved."""
    return learning(past, since=onset * 2 / 3)


def _fold_change(before: float, after: float) -> float:
    """How many times longer or shorter: never less than 1."""
    ratio = Shift(before, after).ratio
    if ratio > 0:
        return max(ratio, 1 / ratio)
    return math.inf
