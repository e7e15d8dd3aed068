"""KL leaps and stays, accelerates, or is huge from the start.

Critical if reward fell with it, or once it has stayed huge, or high after an abrupt rise. Below
huge, there is no alert if reward rose usefully. In tiny batches KL swings by orders of magnitude
from row to row, and there a leap must hold for longer.
"""

import math
from itertools import pairwise
from typing import NamedTuple

from rlwatch_tui.alerts.advice import LOWER_LEARNING_RATE, RAISE_KL_WEIGHT, Fallback, advise
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.learning import learning
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, Finding, NoFinding, Rule, median_level
from rlwatch_tui.stats.shift import CLEAR, Shift, onset_where, ratio_shift
from rlwatch_tui.stats.windows import Window
from rlwatch_tui.text.formatting import number, times
from rlwatch_tui.trainers.roles import Role

# KL's present level is the median of this many rows, and its usual level that of so many before.
_LEVEL_ROWS = 4
_USUAL_ROWS = 30
# The usual level is cached, and worked out again this often.
_REFRESH_ROWS = 8
_NEAR_ZERO = 1e-3
# With fewer rows than this before a leap, KL had no settled level to leave.
_MIN_SETTLED_ROWS = 10
# A leap is sudden if it also clears the last few rows before its onset.
_JUST_BEFORE_ROWS = 3
# Acceleration is sought in three windows in a row, of each of these lengths. To save time, it is
# sought only while KL is this many times its usual level.
_ACCELERATION_ROWS = (10, 40)
_ACCELERATION_SEARCH_RATIO = 1.2
# KL is erratic if it falls tenfold or more in this share of its rows. Its level is then read from
# this many rows.
_ERRATIC_LOG_FALL = math.log(10)
_ERRATIC_FALL_SHARE = 0.1
_ERRATIC_LEVEL_ROWS = 16


class Rise(NamedTuple):
    onset: int
    # KL's level before the rise. NaN if it was huge from the start.
    usual: float
    # It left a settled level at once, or sped up. Early in most runs KL climbs fast, and that
    # does not count.
    is_abrupt: bool = False
    verb: str = "exploded at"
    # How many rows it takes to read KL's level.
    level_rows: int = _LEVEL_ROWS


class KlExplosion(Rule[Rise]):
    name = "kl-explosion"
    traits = Traits(
        "KL measures how far the policy is from the reference model. When it leaps and stays, "
        "an update has thrown the policy somewhere else, usually for the worse.",
        "KL exploded",
        leads_to=(
            "reward-collapse",
            "entropy-collapse",
            "entropy-explosion",
            "zero-std",
            "plateau",
            "length-shift",
            "truncation",
            "dead-reward",
            "reward-hacking",
            "slowdown",
            "grad-spike",
            "kl-spike",
            "kl-drift",
            "no-gradient",
            "non-finite",
            "crash",
            "instability",
        ),
        go_back=True,
        is_warning_sign=True,
    )
    may_be_critical = True
    settings = ("ratio", "least_kl", "high_kl", "huge_kl")
    follows = (Role.KL,)

    # A leap stays at `ratio` times the usual level for `leap_steps`, which is longer than a spike.
    ratio: float = 3.0
    leap_steps: int = 4
    # Below this KL is harmless.
    least_kl: float = 0.1
    # Above this the policy is far from the reference.
    high_kl: float = 1.0
    # No healthy run goes above this.
    huge_kl: float = 10.0
    # Below `huge_kl`, a leap must be this many standard errors, or this many times the usual level.
    min_z: float = 1.5 * CLEAR
    obvious_ratio: float = 20
    # One batch with an unlikely token can serve several steps, so a rise must last this long to be
    # critical while reward holds.
    critical_steps: int = 8
    # KL accelerates if it doubles, and then grows by at least this share of that ratio again.
    sustained_growth: float = 0.9

    def prepare(self, past: Past) -> None:
        self._tokens = past.tokens_summed(Role.KL)
        self._usual = 0.0
        self._is_erratic = False
        self._refresh_at_row = 0

    def judge(self, past: Past) -> Finding[Rise] | NoFinding:
        rise = self.active_finding.evidence if self.active_finding else self._find_rise(past)
        if rise is None:
            return FINE
        severity = self._severity(rise, past)
        if severity is None:
            return FINE
        return Finding(severity, rise.onset, rise)

    def _find_rise(self, past: Past) -> Rise | None:
        if past.value < self.least_kl * self._tokens:
            return None
        is_refresh_due = past.row_count >= self._refresh_at_row
        if is_refresh_due:
            earlier = past.last_rows(Role.KL, _USUAL_ROWS, skip=_LEVEL_ROWS)
            self._usual = earlier.median if earlier else 0
            self._is_erratic = _is_erratic(earlier)
            self._refresh_at_row = past.row_count + _REFRESH_ROWS
        leap_level = min(self.ratio * self._usual, self.huge_kl * self._tokens)
        if self._is_erratic:
            return self._find_erratic_leap(past)
        if past.value >= leap_level:
            return self._find_leap(leap_level, past)
        if is_refresh_due and past.value >= _ACCELERATION_SEARCH_RATIO * self._usual:
            return self._find_acceleration(past)
        return None

    def _find_leap(self, leap_level: float, past: Past) -> Rise | None:
        recent = past.last_steps(Role.KL, self.leap_steps)
        lowest = min(recent.values, default=0)
        if lowest <= 0 or lowest < leap_level:
            return None
        huge_kl = self.huge_kl * self._tokens
        # Halfway on a log scale, but not so high that a steep climb hides its own start.
        halfway = math.sqrt(max(self._usual, _NEAR_ZERO) * recent.median)
        onset_level = min(halfway, huge_kl, lowest)
        onset = onset_where(past.last_rows(Role.KL, _USUAL_ROWS), lambda kl: kl >= onset_level)

        earlier = past.rows_before(Role.KL, onset, _USUAL_ROWS)
        if len(earlier) < 2 or earlier.median >= huge_kl:
            if lowest < huge_kl:
                return None
            return Rise(past.first_rows(Role.KL, 2).steps[0], usual=math.nan)
        shift = ratio_shift(earlier, recent)
        if lowest < huge_kl and shift.z < self.min_z and shift.ratio < self.obvious_ratio:
            return None
        just_before = earlier[-_JUST_BEFORE_ROWS:]
        just_after = past.first_rows(Role.KL, len(recent), since=onset)
        is_sudden = just_after.median >= self.ratio * just_before.median
        is_abrupt = is_sudden and self._had_settled(earlier, shift)
        return Rise(onset, max(shift.before, 0), is_abrupt)

    def _find_erratic_leap(self, past: Past) -> Rise | None:
        """Most of many rows must lie well above what used to be KL's higher values."""
        recent = past.last_rows(Role.KL, _ERRATIC_LEVEL_ROWS)
        earlier = past.last_rows(Role.KL, _USUAL_ROWS, skip=len(recent))
        if len(earlier) < _MIN_SETTLED_ROWS:
            return None
        leap_level = max(self.ratio * earlier.mean, self.least_kl * self._tokens)
        leap_level = min(leap_level, self.huge_kl * self._tokens)
        if recent.quantile(0.25) < leap_level:
            return None
        onset = onset_where(past.last_rows(Role.KL, _USUAL_ROWS), lambda kl: kl >= leap_level)
        before = past.rows_before(Role.KL, onset, _USUAL_ROWS) or earlier
        return Rise(onset, max(before.median, 0), is_abrupt=True, level_rows=len(recent))

    def _had_settled(self, earlier: Window, shift: Shift) -> bool:
        """Whether this is more than the climb from 0 with which most runs begin."""
        # Any two of these are enough.
        signs = [
            len(earlier) == _USUAL_ROWS,
            shift.before >= _NEAR_ZERO,
            shift.after >= self.high_kl * self._tokens,
        ]
        return len(earlier) >= _MIN_SETTLED_ROWS and signs.count(True) >= 2

    def _find_acceleration(self, past: Past) -> Rise | None:
        high_kl = self.high_kl * self._tokens
        if past.value < high_kl:
            return None
        for rows in _ACCELERATION_ROWS:
            window = past.last_rows(Role.KL, 3 * rows)
            if len(window) < 3 * rows:
                continue
            first = window[:rows].median
            second = window[rows:-rows].median
            third = window[-rows:].median
            has_doubled = _NEAR_ZERO <= first <= second / 2
            if not has_doubled or third < high_kl:
                continue
            if third / second >= second / first * self.sustained_growth:
                onset = window.steps[rows // 2]
                return Rise(onset, first, is_abrupt=True, verb="has been accelerating since")
        return None

    def _severity(self, rise: Rise, past: Past) -> Severity | None:
        critical_rows = past.rows_for_steps(Role.KL, self.critical_steps, rise.level_rows)
        since_onset = past.rows_since(Role.KL, rise.onset, critical_rows)
        level = since_onset[-rise.level_rows :].median / self._tokens
        usual = rise.usual / self._tokens
        if math.isnan(usual):
            if level < self.huge_kl * self.hysteresis_factor:
                return None
            return Severity.WARNING if learning(past).reward.rose else Severity.CRITICAL
        if level < max(self.least_kl, usual * self.ratio**self.hysteresis_factor):
            return None

        gain = learning(past, rise.onset)
        if gain.is_loss:
            return Severity.CRITICAL
        is_huge = level >= self.huge_kl
        if gain.is_useful and not is_huge:
            return None
        if is_huge or (rise.is_abrupt and level >= self.high_kl):
            has_lasted = len(since_onset) == critical_rows
            # A spike that is already passing still fills half of the rows.
            is_holding = past.value >= self.ratio * rise.usual
            return Severity.CRITICAL if has_lasted and is_holding else Severity.WARNING
        is_steep = rise.is_abrupt and level >= self.ratio**2 * usual
        if gain.is_absent and (is_steep or self.active_finding):
            return Severity.WARNING
        return None

    def explain(self, finding: Finding[Rise], past: Past) -> Wording:
        rise = finding.evidence
        level = past.present(Role.KL, finding.onset).median
        if math.isnan(rise.usual):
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
        change = _describe_change(rise._replace(onset=finding.onset), level, past)
        return Wording(
            f"KL {rise.verb} step {finding.onset:,}, {change}.",
            f"KL went {change}",
            advise(
                past,
                LOWER_LEARNING_RATE,
                RAISE_KL_WEIGHT,
                Fallback("Check that {gradient_clip:set} is set."),
            ),
        )

    def describe_level(self, past: Past) -> str | None:
        return median_level(Role.KL, past)


def _is_erratic(earlier: Window) -> bool:
    """Whether KL keeps leaping and falling back. A climb from 0, or a lone spike, does not."""
    logarithms = earlier.logarithms().values
    falls = [before - after for before, after in pairwise(logarithms)]
    large_falls = sum(fall > _ERRATIC_LOG_FALL for fall in falls)
    return large_falls >= max(len(falls) * _ERRATIC_FALL_SHARE, 2)


def _describe_change(rise: Rise, level: float, past: Past) -> str:
    since_onset = past.sample(Role.KL, rise.onset)
    starts = range(len(since_onset) - rise.level_rows + 1)
    levels = (since_onset[start : start + rise.level_rows].median for start in starts)
    highest = max(levels, default=level)
    # Once KL has come well down again, its present level understates what happened.
    has_come_down = highest > 2 * level
    reached = highest if has_come_down else level
    change = f"from {number(rise.usual, 2)} to {number(reached, 2)}"
    if rise.usual >= _NEAR_ZERO:
        change += f" ({times(reached / rise.usual)})"
    if has_come_down:
        change += f", now {number(level, 2)}"
    return change
