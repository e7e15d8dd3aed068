"""Completions collapse in length, or run away."""

import math

from rlwatch_tui.alerts.advice import (
    READ_COMPLETIONS,
    advise,
    value_of,
)
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.learning import learning
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, UNSURE, Clear, Finding, Rule
from rlwatch_tui.stats.shift import Shift, level_shift
from rlwatch_tui.stats.windows import Window
from rlwatch_tui.text.formatting import number
from rlwatch_tui.trainers.roles import Role


class LengthShift(Rule[float]):
    """The evidence is the usual length."""

    name = "length-shift"
    traits = Traits(
        "Completions have become several times shorter or longer. That is fine if reward rose "
        "with it, and otherwise a sign of giving up, rambling or a length bias in the loss.",
        "length shifted",
        leads_to=("truncation", "slowdown"),
        is_sign=True,
    )
    settings = ("ratio",)
    follows = (Role.LENGTH,)
    confirm_looks = 2
    clear_looks = 5
    longest_stride = 20

    # Against the last hundred rows; against the start of the run, one and a half times this.
    ratio: float = 2.0
    errors: float = 5.0

    def judge(self, past: Past) -> Finding[float] | Clear:
        recent = past.lately(Role.LENGTH, 10)
        if not recent:
            return UNSURE
        found = (self.held.onset, self.held.evidence) if self.held else self._find(recent, past)
        if found is None or _factor(Shift(found[1], recent.median)) < self.ratio**self.ease:
            return FINE
        if self.held and past.step > 2 * found[0] + 100 and self.held.severity is Severity.INFO:
            # It was earned long ago, and is simply the length now.
            return self.held
        gain = learning(past, found[0] * 2 / 3)
        # In its first steps, a model settles into the format that is asked of it.
        is_settling = found[0] <= 20 and _factor(Shift(found[1], recent.median)) < self.ratio**3
        is_unearned = past.count(Role.REWARD) and (gain.is_lost if is_settling else gain.is_absent)
        return Finding(Severity.WARNING if is_unearned else Severity.INFO, *found)

    def _find(self, recent: Window, past: Past) -> tuple[int, float] | None:
        earlier = past.recent(Role.LENGTH, 100, skip=len(recent))
        opening = past.first(Role.LENGTH, len(recent))
        # Coming back to where the run began is a recovery.
        if len(earlier) < len(recent) or _factor(Shift(opening.median, recent.median)) < 1.2:
            return None
        for usual, ratio in ((earlier, self.ratio), (opening, 1.5 * self.ratio)):
            if usual.median > 0 and _factor(Shift(usual.median, recent.median)) >= ratio:
                shift = level_shift(usual, recent, by_ratio=True)
                if abs(shift.z) >= self.errors:
                    return shift.onset_in(past.sample(Role.LENGTH, usual.steps[0])), shift.before
        return None

    def explain(self, finding: Finding[float], past: Past) -> Wording:
        usual, now = finding.evidence, past.lately(Role.LENGTH, 10).median
        amounts = f"{number(usual)} to {number(now)} tokens"
        change = f"{'grown' if now > usual else 'shrunk'} from {amounts}"
        opening = f"Completions have {change} since step {finding.onset:,}"
        if finding.severity is Severity.INFO:
            aside = ", while reward rose" * learning(past, finding.onset * 2 / 3).reward.rose
            return Wording(f"{opening}{aside}.", amounts)
        remedy = "Penalise overlong completions in the reward."
        if now < usual:
            remedy = "Check whether the reward favours short answers, or punishes cut-off ones."
        by_token = "Average the loss over tokens, not sequences: {token_loss}."
        return Wording(
            f"{opening}, with little or no gain in reward.",
            change,
            advise(
                past, f"{READ_COMPLETIONS}.", remedy, by_token * bool(value_of(past, "token_loss"))
            ),
            wasted=0,
        )


def _factor(shift: Shift) -> float:
    return max(shift.ratio, 1 / shift.ratio if shift.ratio > 0 else math.inf)
