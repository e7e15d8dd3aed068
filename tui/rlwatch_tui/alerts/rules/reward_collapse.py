"""Reward falls far below the best level that it held, by more than its noise explains.

A warning, or critical for a deeper and surer fall. Two large effects need fewer rows: a streak at
the run's lowest reward, and a reward that all but vanishes after the first few rows.
"""

import math
from itertools import takewhile
from typing import NamedTuple

from rlwatch_tui.alerts.advice import READ_COMPLETIONS, Fallback, advise
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, Finding, NoFinding, Rule
from rlwatch_tui.stats.share import streak_chance
from rlwatch_tui.stats.shift import Shift, level_shift
from rlwatch_tui.stats.windows import Window
from rlwatch_tui.text.formatting import from_to, number
from rlwatch_tui.trainers.roles import Role

_RECENT_ROWS = 80
_NOISE_ROWS = 200
_ONSET_SEARCH_ROWS = 1000
# The best level is a mean over `_BEST_STEPS`, or over the later half of a run that is still short.
_BEST_STEPS = 50
_MIN_BEST_ROWS = 8
_MIN_EARLY_BEST_ROWS = 5
_MIN_BEST_STEPS = 5
# A fall is sought in several windows. A short one catches a cliff; a long one, a slide under noise.
_CLIFF_STEPS = 5
_SLIDE_ROWS = (10, 20, _RECENT_ROWS)
# A drop of less than this share of the reward is rounding.
_RELATIVE_ROUNDING = 1e-5
# Among few steps, the lowest can all come last by chance. So there must be this many ways to order
# the steps of the two windows. Counting up to so many steps of each keeps that quick.
_MIN_ORDERINGS = 20_000
_MAX_ORDERED_STEPS = 50
# A longer run has had more chances to show a rare streak, which is allowed for up to this length.
_MAX_CORRECTED_ROWS = 2000
# An opening is too short to be a best level. It is compared with at least so many later rows, or
# with so many if most are equal, as single groups on a hard task often are.
_MAX_OPENING_ROWS = 4
_MIN_LATER_ROWS = 8
_MIN_EQUAL_LATER_ROWS = 24


class Best(NamedTuple):
    """The stretch in which reward was highest."""

    rows: Window
    # A longer stretch with the same end. Its mean is lower, but surer in a noisy run.
    longer: Window
    noise: float
    # The larger of the run's gain and the spread of its rewards.
    scale: float
    # These are the run's first few rows, and not a level that it held.
    is_opening: bool = False


class RewardCollapse(Rule[Best]):
    name = "reward-collapse"
    traits = Traits(
        "Reward has fallen well below the best level that the run held, by more than its noise "
        "explains: the policy got worse, or the rewards or the data changed.",
        "reward collapsed",
        leads_to=(
            "zero-std",
            "dead-reward",
            "plateau",
            "kl-drift",
            "length-shift",
            "truncation",
            "no-gradient",
            "entropy-collapse",
            "entropy-explosion",
            "instability",
            "slowdown",
        ),
        go_back=True,
    )
    may_be_critical = True
    settings = ("warning_drop", "critical_drop")
    follows = (Role.REWARD,)
    evaluations_to_fire = 2
    evaluations_to_resolve = 5
    max_stride = 8

    # The drop, as a share of the run's scale.
    warning_drop: float = 0.4
    critical_drop: float = 0.7
    # In standard errors. High, since the best of many windows is lucky, and prompts come in runs.
    warning_z: float = 6.0
    critical_z: float = 8.0
    # A dip shorter than this may be a streak of hard prompts, so it needs twice `critical_z`.
    short_dip_steps: int = 20
    # A streak at the lowest reward counts if its chance is under this, divided by the square of the
    # run's rows.
    max_streak_chance: float = 1e-3
    # Reward has vanished if it is this share of its opening, which lies so many deviations above.
    vanished_share: float = 0.1
    vanished_deviations: float = 20

    def prepare(self, past: Past) -> None:
        self._best: Best | None = None
        self._best_level = -math.inf
        # The lowest level that was ever the best, from which the run's gain is measured.
        self._starting_level = math.inf
        # 0 unless reward has recovered from a fall.
        self._recovered_step = 0

    def judge(self, past: Past) -> Finding[Best] | NoFinding:
        recent = past.last_rows(Role.REWARD, _RECENT_ROWS)
        self._update_best(recent, past)
        active = self.active_finding
        if active and active.evidence.is_opening:
            active = None
        finding = self._judge_against_best(active, recent, past)
        if finding is FINE and (self.active_finding or past.row_count <= _RECENT_ROWS):
            return self._judge_against_opening(past)
        return finding

    def _judge_against_opening(self, past: Past) -> Finding[Best] | NoFinding:
        first_rows = past.first_rows(Role.REWARD, _MAX_OPENING_ROWS + 1)
        half = first_rows.values[0] / 2 if first_rows else 0
        low_row = next((row for row, value in enumerate(first_rows.values) if value < half), 0)
        if half <= 0 or not low_row:
            return FINE
        opening = first_rows[:low_row]
        onset = first_rows.steps[low_row]
        later = past.rows_since(Role.REWARD, onset, _RECENT_ROWS)
        if len(later) < _MIN_LATER_ROWS:
            return FINE
        are_mostly_equal = later.robust_deviation == 0
        if are_mostly_equal and len(later) < _MIN_EQUAL_LATER_ROWS:
            return FINE
        drop = opening.mean - later.mean
        has_vanished = abs(later.mean) <= self.vanished_share * opening.mean
        if not has_vanished or drop < self.vanished_deviations * later.deviation:
            return FINE
        # Within the spread of its own rewards, an opening may be a few lucky samples.
        spreads = past.rows_before(Role.REWARD_STD, onset, len(opening))
        if spreads and are_mostly_equal and drop < spreads.mean:
            return FINE
        return Finding(Severity.WARNING, onset, Best(opening, opening, 0, drop, is_opening=True))

    def _judge_against_best(
        self, active: Finding[Best] | None, recent: Window, past: Past
    ) -> Finding[Best] | NoFinding:
        best = self._best
        if best is None:
            return FINE
        if not active and self._best_level - min(recent.values) <= best.scale * self.warning_drop:
            return FINE
        cliff_rows = past.rows_for_steps(Role.REWARD, _CLIFF_STEPS)
        windows = [recent[-rows:] for rows in (cliff_rows, *_SLIDE_ROWS)]
        severities = [found for window in windows if (found := self._severity(best, window))]
        if by_streak := self._floor_severity(best, recent, past):
            severities.append(by_streak)

        if active:
            lingering = self._lingering_severity(active, best, past)
            if lingering is None:
                self._recovered_step = self._recovered_step or past.step
                return FINE
            self._recovered_step = 0
            return Finding(max([lingering, *severities]), active.onset, best)
        if not severities:
            return FINE
        # A second fall begins after the recovery from the first.
        earliest_onset = max(best.rows.steps[0], self._recovered_step)
        fall = Shift(self._best_level, min(window.mean for window in windows))
        onset = fall.onset_in(past.rows_since(Role.REWARD, earliest_onset, _ONSET_SEARCH_ROWS))
        return Finding(max(severities), onset, best)

    def _update_best(self, recent: Window, past: Past) -> None:
        half_the_run = max(past.row_count // 2, _MIN_EARLY_BEST_ROWS)
        full_length = past.rows_for_steps(Role.REWARD, _BEST_STEPS, _MIN_BEST_ROWS)
        window = recent[-min(half_the_run, full_length) :]
        level = window.mean
        rows = len(window)
        if rows < 2 or window.span < _MIN_BEST_STEPS:
            return
        best_rows = len(self._best.rows) if self._best else 1
        if level <= self._best_level and rows <= best_rows:
            return
        noise = max(window.noise, past.last_rows(Role.REWARD, _NOISE_ROWS).noise)
        if _lower_bound(level, noise, rows) >= _lower_bound(self._best_level, noise, best_rows):
            self._best_level = level
            self._starting_level = min(self._starting_level, level)
            reward_stds = past.last_rows(Role.REWARD_STD, rows)
            spread = reward_stds.mean if reward_stds else 0
            scale = max(level - self._starting_level, spread, 2 * noise)
            self._best = Best(window, recent, noise, scale)

    def _severity(self, best: Best, window: Window) -> Severity | None:
        drop = self._best_level - window.mean
        if drop <= max(best.scale * self.warning_drop, abs(self._best_level) * _RELATIVE_ROUNDING):
            return None
        if _orderings(best.rows, window) < _MIN_ORDERINGS:
            return None
        from_best = level_shift(best.rows, window, best.noise)
        from_longer = level_shift(best.longer, window, best.noise)
        z = -min(from_best.z, from_longer.z) / _luck_factor(best.rows)
        critical_z = self.critical_z
        if window.span < self.short_dip_steps:
            critical_z *= 2
        if drop >= best.scale * self.critical_drop and z >= critical_z:
            return Severity.CRITICAL
        if z >= self.warning_z:
            return Severity.WARNING
        return None

    def _floor_severity(self, best: Best, recent: Window, past: Past) -> Severity | None:
        """Rewards that scatter widely hide a fall from a test of means, but not such a streak."""
        floor = min(recent.values)
        if past.value > floor or self._best_level - floor <= best.scale * self.warning_drop:
            return None
        rows = len(list(takewhile(lambda reward: reward == floor, reversed(recent.values))))
        streak = recent[-rows:]
        if streak.span < _CLIFF_STEPS:
            return None
        earlier = past.last_rows(Role.REWARD, _NOISE_ROWS, skip=rows)
        if not earlier:
            return None
        was_as_low = Window(earlier.steps, [float(reward <= floor) for reward in earlier.values])
        tries = min(past.row_count, _MAX_CORRECTED_ROWS) ** 2
        if streak_chance(was_as_low, rows) >= self.max_streak_chance / tries:
            return None
        return Severity.CRITICAL if streak.span >= self.short_dip_steps else Severity.WARNING

    def _lingering_severity(self, active: Finding[Best], best: Best, past: Past) -> Severity | None:
        """Once the alert is on, the depth of the drop alone keeps it on."""
        drop = self._best_level - past.present(Role.REWARD, active.onset).mean
        if drop < best.scale * self.warning_drop * self.hysteresis_factor:
            return None
        if drop >= best.scale * self.critical_drop * self.hysteresis_factor**0.5:
            return active.severity
        return Severity.WARNING

    def explain(self, finding: Finding[Best], past: Past) -> Wording:
        now = past.present(Role.REWARD, finding.onset).mean
        change = from_to(finding.evidence.rows.mean, now)
        return Wording(
            f"Reward has fallen {change} since step {finding.onset:,}.",
            f"reward fell {change}",
            advise(
                past,
                f"{READ_COMPLETIONS}: gibberish means a damaged policy.",
                Fallback("If it is damaged, lower {learning_rate}."),
                Fallback("If they look sound, check what changed in the rewards or the data."),
            ),
        )

    def describe_level(self, past: Past) -> str | None:
        return f"reward at {number(past.present(Role.REWARD).mean, 2)}"


def _lower_bound(mean: float, noise: float, rows: int) -> float:
    """A mean of few rows may be luck, so levels are compared at two standard errors less."""
    return mean - 2 * noise / math.sqrt(rows)


def _orderings(best: Window, recent: Window) -> int:
    best_steps = min(round(best.span), _MAX_ORDERED_STEPS)
    recent_steps = min(round(recent.span), _MAX_ORDERED_STEPS)
    return math.comb(best_steps + recent_steps, best_steps)


def _luck_factor(best: Window) -> float:
    """How much of the usual evidence a fall needs: 0.6 at the first row, and 1 from the 55th.

    An early best is the best of few windows, so it owes less to luck.
    """
    rows_so_far = max(best.steps[-1] / best.steps_a_row, 1)
    return min(0.6 + 0.1 * math.log(rows_so_far), 1)
