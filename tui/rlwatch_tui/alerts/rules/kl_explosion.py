"""KL leaps and stays, accelerates, or is huge from the start."""

import math
from typing import NamedTuple

from rlwatch_tui.alerts.advice import (
    LOWER_LEARNING_RATE,
    advise,
)
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.learning import learning
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, Clear, Finding, Rule
from rlwatch_tui.stats.onset import onset_of
from rlwatch_tui.stats.shift import CLEAR, level_shift
from rlwatch_tui.text.formatting import number, times
from rlwatch_tui.trainers.roles import Role

_USUAL_ROWS = 30
_NEAR_ZERO = 1e-3


class Rise(NamedTuple):
    # NaN if KL was huge from the start.
    usual: float
    # It left a settled level at once, or sped up. Early on KL takes off in most runs.
    is_abrupt: bool = False
    verb: str = "exploded at"


class KlExplosion(Rule[Rise]):
    name = "kl-explosion"
    traits = Traits(
        "KL measures how far the policy is from the reference model. When it leaps and stays, "
        "an update has thrown the policy somewhere else, usually for the worse.",
        "KL exploded",
        leads_to=(
            *("reward-collapse", "entropy-collapse", "entropy-explosion", "zero-std", "plateau"),
            *("length-shift", "truncation", "dead-reward", "reward-hacking", "slowdown"),
            *("grad-spike", "kl-spike", "kl-drift", "no-gradient", "non-finite", "crash"),
            "instability",
        ),
        go_back=True,
        is_sign=True,
    )
    may_be_critical = True
    settings = ("ratio", "least_kl", "high_kl", "huge_kl")
    follows = (Role.KL,)

    ratio: float = 3.0
    # Harmless below the first, far from the reference above the second, and beyond any healthy
    # run above the third.
    least_kl: float = 0.1
    high_kl: float = 1.0
    huge_kl: float = 10.0

    def prepare(self, past: Past) -> None:
        self._tokens, self._usual, self._refresh_at = past.tokens(Role.KL), 0.0, 0

    def judge(self, past: Past) -> Finding[Rise] | Clear:
        found = (self.held.onset, self.held.evidence) if self.held else self._find(past)
        severity = found and self._severity(*found, past)
        return Finding(severity, *found) if found and severity else FINE

    def _find(self, past: Past) -> tuple[int, Rise] | None:
        if past.value < self.least_kl * self._tokens:
            return None
        huge, is_due = self.huge_kl * self._tokens, past.rows >= self._refresh_at
        if is_due:
            earlier = past.recent(Role.KL, _USUAL_ROWS, skip=4)
            self._usual, self._refresh_at = earlier.median if earlier else 0, past.rows + 8
        if past.value < min(self.ratio * self._usual, huge):
            grows = is_due and past.value >= max(self.high_kl * self._tokens, 1.2 * self._usual)
            return self._acceleration(past) if grows else None
        # A leap holds for longer than a spike lasts.
        held = past.lately(Role.KL, 4)
        lowest = min(held.values, default=0)
        if lowest <= 0 or lowest < min(self.ratio * self._usual, huge):
            return None
        # Halfway on a log scale, but not so high that a steep climb hides its own start.
        bar = min(math.sqrt(max(self._usual, _NEAR_ZERO) * held.median), huge, lowest)
        onset = onset_of(past.recent(Role.KL, _USUAL_ROWS), lambda kl: 1 if kl >= bar else -1)
        earlier = past.before(Role.KL, onset, _USUAL_ROWS)
        if len(earlier) < 2 or earlier.median >= huge:
            return (past.first(Role.KL, 2).steps[0], Rise(math.nan)) if lowest >= huge else None
        shift = level_shift(earlier, held, by_ratio=True)
        if lowest < huge and shift.z < 1.5 * CLEAR and shift.ratio < 20:
            return None
        signs = (len(earlier) == _USUAL_ROWS, shift.after >= self.high_kl * self._tokens)
        is_settled = sum((*signs, shift.before >= _NEAR_ZERO)) > 1 and len(earlier) >= 10
        is_sudden = past.first(Role.KL, len(held), onset).median >= self.ratio * earlier[-3:].median
        return onset, Rise(max(shift.before, 0), is_settled and is_sudden)

    def _acceleration(self, past: Past) -> tuple[int, Rise] | None:
        """KL doubles twice, the second time no slower."""
        for rows in (10, 40):
            window = past.recent(Role.KL, 3 * rows)
            if len(window) == 3 * rows:
                first, second, third = (window[i * rows : (i + 1) * rows].median for i in range(3))
                doubled = _NEAR_ZERO <= first <= second / 2 and third >= self.high_kl * self._tokens
                if doubled and third / second >= second / first * 0.9:
                    return window.steps[rows // 2], Rise(first, True, "has been accelerating since")
        return None

    def _severity(self, onset: int, rise: Rise, past: Past) -> Severity | None:
        since = past.since(Role.KL, onset, past.rows_in(Role.KL, 8))
        level, usual = since[-4:].median / self._tokens, rise.usual / self._tokens
        if math.isnan(usual):
            if level < self.huge_kl * self.ease:
                return None
            return Severity.WARNING if learning(past).reward.rose else Severity.CRITICAL
        if level < max(self.least_kl, usual * self.ratio**self.ease):
            return None
        gain, is_high = learning(past, onset), level >= self.high_kl
        if level >= self.huge_kl or gain.is_lost:
            return Severity.CRITICAL
        if gain.is_useful or not (gain.is_absent or (is_high and rise.is_abrupt)):
            return None
        if rise.is_abrupt and is_high and len(since) == past.rows_in(Role.KL, 8):
            return Severity.CRITICAL
        is_far = is_high or level >= self.ratio**2 * usual
        return Severity.WARNING if (rise.is_abrupt and is_far) or self.held else None

    def explain(self, finding: Finding[Rise], past: Past) -> Wording:
        usual, level = finding.evidence.usual, past.since(Role.KL, finding.onset, 4).median
        if math.isnan(usual):
            return Wording(
                f"KL has been huge from the start: {number(level)} now. Likely the policy and "
                "the reference score the same text differently.",
                f"KL {number(level)}, huge from the start",
                advise(
                    past,
                    "Set {no_dropout}.",
                    "Check that the reference has the policy's weights, template and precision.",
                    "Or train without the KL term: {no_kl}.",
                ),
            )
        since = past.sample(Role.KL, finding.onset)
        highest = max((since[i : i + 4].median for i in range(len(since) - 3)), default=level)
        # Once KL has come well down again, its level now no longer tells what happened.
        reached, now = (
            (highest, f", now {number(level, 2)}") if highest > 2 * level else (level, "")
        )
        change = f"from {number(usual, 2)} to {number(reached, 2)}"
        change += (f" ({times(reached / usual)})" if usual >= _NEAR_ZERO else "") + now
        return Wording(
            f"KL {finding.evidence.verb} step {finding.onset:,}, {change}.",
            f"KL went {change}",
            advise(
                past,
                LOWER_LEARNING_RATE,
                "Raise {kl_weight} to hold the policy nearer the reference.",
                "Check that {gradient_clip:set} is set.",
            ),
        )
