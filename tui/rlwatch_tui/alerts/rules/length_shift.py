"""Completions collapse in length, or run away."""

import math
from typing import NamedTuple

from rlwatch_tui.alerts.advice import advise
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, Clear, Finding, Rule, slow_stride
from rlwatch_tui.stats.onset import onset_beyond
from rlwatch_tui.stats.windows import Window
from rlwatch_tui.text import number
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.trainer import Trainer

_RECENT_ROWS = 10
_USUAL_ROWS = 100


class Shift(NamedTuple):
    onset: int
    usual: float


class LengthShift(Rule[Shift]):
    name = "length-shift"
    traits = Traits(
        "Completions have become several times shorter or longer. That is fine if reward rose "
        "with it, and otherwise a sign of giving up, rambling or a length bias in the loss.",
        "length shifted",
        leads_to=("truncation", "slowdown"),
    )
    settings = ("ratio",)
    follows = (Role.LENGTH,)
    needs = (Role.REWARD,)
    confirm_looks = 2
    clear_looks = 5

    # Against the last hundred rows; against the start of the run, one and a half times this.
    ratio: float = 2.0
    # Standard errors, on a log scale: with one group a row, lengths vary widely.
    errors: float = 5.0

    def prepare(self, trainer: Trainer) -> None:
        self._shift: Shift | None = None
        self._opening: Window | None = None

    def judge(self, past: Past) -> Finding[Shift] | Clear:
        self.stride = slow_stride(past, most=20)
        recent = past.recent(Role.LENGTH, _RECENT_ROWS)
        if not self.firing:
            self._shift = self._find(recent, past)
        shift = self._shift
        if shift is None or _factor(recent.median, shift.usual) < math.sqrt(self.ratio):
            return FINE
        change = past.reward_change(shift.onset)
        earned = change >= -3 and (change > 2 or past.sample(Role.REWARD).trend.z > 4)
        return Finding(Severity.INFO if earned else Severity.WARNING, shift.onset, shift)

    def _find(self, recent: Window, past: Past) -> Shift | None:
        earlier = past.recent(Role.LENGTH, _USUAL_ROWS, skip=_RECENT_ROWS)
        if len(earlier) < _RECENT_ROWS:
            return None
        self._opening = self._opening or earlier
        now = recent.median
        # Coming back to where the run began is a recovery.
        if _factor(now, self._opening.median) < self.ratio**0.25:
            return None
        for usual, ratio in ((earlier, self.ratio), (self._opening, 1.5 * self.ratio)):
            if _factor(now, usual.median) >= ratio and usual.median > 0:
                change = _logarithms(recent).shift_from(_logarithms(usual))
                if abs(change) >= self.errors:
                    since = past.sample(Role.LENGTH, usual.steps[0])
                    return Shift(onset_beyond(since, usual.median, now), usual.median)
        return None

    def explain(self, finding: Finding[Shift], past: Past) -> Wording:
        usual, now = finding.evidence.usual, past.recent(Role.LENGTH, _RECENT_ROWS).median
        change = (
            f"{'grown' if now > usual else 'shrunk'} from {number(usual)} to {number(now)} tokens"
        )
        opening = f"Completions have {change} since step {finding.onset:,}"
        if finding.severity is Severity.INFO:
            return Wording(
                f"{opening}, while reward rose.", f"{number(usual)} to {number(now)} tokens"
            )
        remedy = (
            "Penalise overlong completions in the reward."
            if now > usual
            else "If long answers are being cut off and punished, raise {length_cap}."
        )
        return Wording(
            f"{opening}, with no gain in reward.",
            change,
            advise(
                past,
                "Read some completions ({show_completions}).",
                "Average the loss over tokens, not sequences: {token_loss}.",
                remedy,
            ),
            wasted=0,
        )


def _factor(first: float, second: float) -> float:
    low, high = sorted((first, second))
    return high / low if low > 0 else math.inf if high > 0 else 1


def _logarithms(window: Window) -> Window:
    return Window(window.steps, [math.log1p(max(value, 0)) for value in window.values])
