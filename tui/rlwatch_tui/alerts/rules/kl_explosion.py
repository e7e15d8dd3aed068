"""KL leaps and stays, accelerates, or is huge from the start."""

import math
from typing import NamedTuple

from rlwatch_tui.alerts.advice import LOWER_LEARNING_RATE, advise
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, Clear, Finding, Rule
from rlwatch_tui.alerts.spikes import WIDEST_ROWS, log_spread
from rlwatch_tui.stats.onset import onset_of
from rlwatch_tui.text import number, times
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.trainer import Trainer

_HOLD_ROWS = WIDEST_ROWS + 1
_USUAL_ROWS = 30
_REFRESH_ROWS = 8
_SETTLED_ROWS = 10
# Below this the policy has barely left the reference, and any growth is a large ratio.
_NEAR_ZERO = 1e-3


class Rise(NamedTuple):
    onset: int
    # None if KL was huge from the start.
    usual: float | None
    # From one row to the next, out of a level that had settled.
    abrupt: bool = False
    accelerating: bool = False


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
        ),
        go_back=True,
    )
    settings = ("ratio", "least_kl", "high_kl", "huge_kl")
    follows = (Role.KL,)

    # How many times its usual level KL must hold, for longer than a spike lasts.
    ratio: float = 3.0
    # Mean KL a token: harmless below the first, far from the reference above the second, and
    # beyond any healthy run above the third.
    least_kl: float = 0.1
    high_kl: float = 1.0
    huge_kl: float = 10.0
    # Acceleration: KL doubles twice over stretches of these many rows, the second time no slower.
    stretches: tuple[int, ...] = (10, 40)

    def prepare(self, trainer: Trainer) -> None:
        self._usual = math.inf
        self._refresh_at = 0
        self._rise: Rise | None = None
        self.least_kl *= trainer.kl_tokens
        self.high_kl *= trainer.kl_tokens
        self.huge_kl *= trainer.kl_tokens

    def judge(self, past: Past) -> Finding[Rise] | Clear:
        if not self.firing:
            self._rise = self._find_rise(past) if past.value >= self.least_kl else None
        severity = self._rise and self._severity(self._rise, past)
        return Finding(severity, self._rise.onset, self._rise) if self._rise and severity else FINE

    def _find_rise(self, past: Past) -> Rise | None:
        refresh = past.rows >= self._refresh_at
        if refresh:
            earlier = past.recent(Role.KL, _USUAL_ROWS, skip=_HOLD_ROWS)
            self._usual = earlier.median if earlier else 0.0
            self._refresh_at = past.rows + _REFRESH_ROWS
        if past.value >= min(self.ratio * self._usual, self.huge_kl) and (rise := self._leap(past)):
            return rise
        if refresh and past.value >= max(self.high_kl, 1.2 * self._usual):
            return self._acceleration(past)
        return None

    def _leap(self, past: Past) -> Rise | None:
        held = past.recent(Role.KL, _HOLD_ROWS)
        lowest = min(held.values)
        # Some estimators of KL can be negative.
        if (
            len(held) < _HOLD_ROWS
            or lowest <= 0
            or lowest < min(self.ratio * self._usual, self.huge_kl)
        ):
            return None
        # Halfway on a log scale, but not so high that a steep climb hides its own start.
        bar = min(math.sqrt(max(self._usual, _NEAR_ZERO) * held.median), self.huge_kl, lowest)
        window = past.recent(Role.KL, _USUAL_ROWS)
        onset = onset_of(window, lambda value: 1 if value >= bar else -1)
        earlier = past.before(Role.KL, onset, _USUAL_ROWS)
        if len(earlier) < 2 or earlier.median >= self.huge_kl:
            return Rise(past.first(Role.KL, 2).steps[0], None) if lowest >= self.huge_kl else None
        usual = max(earlier.median, 0.0)
        if lowest < self.huge_kl and lowest < usual * math.exp(min(2.5 * log_spread(earlier), 3)):
            return None
        # Early on KL takes off in most runs, so a leap needs a settled level to leap from.
        high, full, tiny = (
            held.median >= self.high_kl,
            len(earlier) == _USUAL_ROWS,
            usual < _NEAR_ZERO,
        )
        settled = (full and (high or not tiny)) or (
            high and not tiny and len(earlier) >= _SETTLED_ROWS
        )
        jump = past.first(Role.KL, _HOLD_ROWS, since=onset).median
        return Rise(onset, usual, abrupt=settled and jump >= self.ratio * earlier[-3:].median)

    def _acceleration(self, past: Past) -> Rise | None:
        for rows in self.stretches:
            window = past.recent(Role.KL, 3 * rows)
            if len(window) == 3 * rows:
                first, second, third = (window[i * rows : (i + 1) * rows].median for i in range(3))
                doubled = _NEAR_ZERO <= first <= second / 2 and third >= self.high_kl
                if doubled and third / second >= second / first * 0.9:
                    return Rise(window.steps[rows // 2], first, accelerating=True)
        return None

    def _severity(self, rise: Rise, past: Past) -> Severity | None:
        since = past.since(Role.KL, rise.onset, 2 * _HOLD_ROWS)
        level = since[-_HOLD_ROWS:].median
        if rise.usual is None:
            if level < self.huge_kl / 2:
                return None
            rewards = past.recent(Role.REWARD, 200)
            return Severity.WARNING if rewards and rewards.trend.z > 4 else Severity.CRITICAL
        if level < max(self.least_kl, rise.usual * (1 + self.ratio) / 2):
            return None
        reward = past.reward_change(rise.onset)
        if level >= self.huge_kl or reward < -4:
            return Severity.CRITICAL
        if reward > 2 and self._is_earned(rise, level, past):
            return None
        lasting = len(since) == 2 * _HOLD_ROWS and level >= self.high_kl
        if lasting and (rise.abrupt or rise.accelerating):
            return Severity.CRITICAL
        far = level >= self.high_kl or level >= self.ratio**2 * rise.usual
        return Severity.WARNING if (rise.abrupt and far) or self.firing else None

    def _is_earned(self, rise: Rise, level: float, past: Past) -> bool:
        """A policy that moves fast and earns more for it is learning.

        Reward that was rising anyway excuses a sudden, high leap only once it has kept rising.
        """
        if not (rise.abrupt and level >= self.high_kl):
            return True
        before = past.before(Role.REWARD, rise.onset, _SETTLED_ROWS)
        after = past.first(Role.REWARD, _USUAL_ROWS, since=rise.onset)
        if not (before and after):
            return False
        jump = after[:_SETTLED_ROWS].mean - before.mean - max(before.trend.rise, 0)
        return len(after) == _USUAL_ROWS or jump > 3 * before.deviation > 0

    def explain(self, finding: Finding[Rise], past: Past) -> Wording:
        onset, usual, _, accelerating = finding.evidence
        level = past.since(Role.KL, onset, _HOLD_ROWS).median
        if usual is None:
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
        change = f"from {number(usual, 2)} to {number(level, 2)}"
        ratio = f" ({times(level / usual)})" if usual >= _NEAR_ZERO else ""
        verb = "has been accelerating since" if accelerating else "exploded at"
        return Wording(
            f"KL {verb} step {onset:,}, {change}{ratio}.",
            f"KL went {change}{ratio}",
            advise(
                past,
                LOWER_LEARNING_RATE,
                "Raise {kl_weight} to hold the policy nearer the reference.",
                "Check that {gradient_clip} is set.",
            ),
        )
