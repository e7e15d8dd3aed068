"""Reward falls far below the best level that it held, by more than its noise explains.

A warning, or critical for a deeper and surer fall.
"""

import math
from typing import NamedTuple

from rlwatch_tui.alerts.advice import READ_COMPLETIONS, advise
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, Finding, NoFinding, Rule
from rlwatch_tui.stats.shift import Shift, level_shift
from rlwatch_tui.stats.windows import Window
from rlwatch_tui.text.formatting import from_to
from rlwatch_tui.trainers.roles import Role

_RECENT_ROWS = 80
_NOISE_ROWS = 200
_ONSET_SEARCH_ROWS = 1000
# While the alert is on, reward's present level is the mean of this many rows.
_LEVEL_ROWS = 20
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


class Best(NamedTuple):
    """The stretch in which reward was highest."""

    rows: Window
    # A longer stretch with the same end. Its mean is lower, but surer in a noisy run.
    longer: Window
    noise: float
    # The larger of the run's gain and the spread of its rewards.
    scale: float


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
        best = self._best
        if best is None:
            return FINE
        active = self.active_finding
        if not active and self._best_level - min(recent.values) <= best.scale * self.warning_drop:
            return FINE
        cliff_rows = past.rows_for_steps(Role.REWARD, _CLIFF_STEPS)
        windows = [recent[-rows:] for rows in (cliff_rows, *_SLIDE_ROWS)]
        severities = [found for window in windows if (found := self._severity(best, window))]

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

    def _lingering_severity(self, active: Finding[Best], best: Best, past: Past) -> Severity | None:
        """Once the alert is on, the depth of the drop alone keeps it on."""
        drop = self._best_level - past.rows_since(Role.REWARD, active.onset, _LEVEL_ROWS).mean
        if drop < best.scale * self.warning_drop * self.hysteresis_factor:
            return None
        if drop >= best.scale * self.critical_drop * self.hysteresis_factor**0.5:
            return active.severity
        return Severity.WARNING

    def explain(self, finding: Finding[Best], past: Past) -> Wording:
        now = past.rows_since(Role.REWARD, finding.onset, _LEVEL_ROWS).mean
        change = from_to(finding.evidence.rows.mean, now)
        return Wording(
            f"Reward has fallen {change} since step {finding.onset:,}.",
            f"reward fell {change}",
            advise(
                past,
                f"{READ_COMPLETIONS}: gibberish means a damaged policy.",
                "If it is damaged, lower {learning_rate}.",
                "If they look sound, check what changed in the rewards or the data.",
            ),
        )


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
