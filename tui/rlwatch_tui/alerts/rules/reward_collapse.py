"""Reward falls far below its best, beyond its noise."""

import math
from typing import NamedTuple

from rlwatch_tui.alerts.advice import (
    READ_COMPLETIONS,
    advise,
)
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, Clear, Finding, Rule
from rlwatch_tui.stats.shift import Shift, level_shift
from rlwatch_tui.stats.windows import Window
from rlwatch_tui.text.formatting import from_to
from rlwatch_tui.trainers.roles import Role

_MEMORY = 1000


class Best(NamedTuple):
    rows: Window
    # More rows up to those. They are lower, but can be surer evidence in a noisy run.
    longer: Window
    noise: float
    scale: float


class RewardCollapse(Rule[Best]):
    name = "reward-collapse"
    traits = Traits(
        "Reward has fallen well below the best level that the run held, by more than its noise "
        "explains: the policy got worse, or the rewards or the data changed.",
        "reward collapsed",
        leads_to=(
            *("zero-std", "dead-reward", "plateau", "kl-drift", "length-shift", "truncation"),
            *("no-gradient", "entropy-collapse", "entropy-explosion", "instability", "slowdown"),
        ),
        go_back=True,
    )
    may_be_critical = True
    settings = ("warning_drop", "critical_drop")
    follows = (Role.REWARD,)
    confirm_looks = 2
    clear_looks = 5
    longest_stride = 8

    # The drop, as a part of the larger of the run's gain and the spread of its rewards.
    warning_drop: float = 0.4
    critical_drop: float = 0.7
    # In standard errors. High, since the best of many windows is lucky, and prompts come in runs.
    warning_errors: float = 6.0
    critical_errors: float = 8.0

    def prepare(self, past: Past) -> None:
        self._best: Best | None = None
        self._level, self._lowest, self._recovered_at = -math.inf, math.inf, 0

    def judge(self, past: Past) -> Finding[Best] | Clear:
        recent, held = past.recent(Role.REWARD, 80), self.held
        self._note_best(
            recent[-min(max(past.rows // 2, 5), past.rows_in(Role.REWARD, 50, 8)) :], past
        )
        best = self._best
        if best is None:
            return FINE
        if not held and self._level - min(recent.values) <= best.scale * self.warning_drop:
            return FINE
        # A short window catches a cliff; a long one, a slide under much noise.
        windows = [recent[-rows:] for rows in (past.rows_in(Role.REWARD, 5), 10, 20, 80)]
        severity = max(filter(None, (self._severity(best, each) for each in windows)), default=None)
        if held:
            drop = self._level - past.since(Role.REWARD, held.onset, 20).mean
            if drop < best.scale * self.warning_drop * self.ease:
                self._recovered_at = self._recovered_at or past.step
                return FINE
            self._recovered_at = 0
            is_deep = drop >= best.scale * self.critical_drop * self.ease**0.5
            kept = held.severity if is_deep else Severity.WARNING
            return Finding(max(severity or kept, kept), held.onset, best)
        if not severity:
            return FINE
        # A second fall begins after the recovery from the first.
        since = past.since(Role.REWARD, max(best.rows.steps[0], self._recovered_at), _MEMORY)
        fall = Shift(self._level, min(window.mean for window in windows))
        return Finding(severity, fall.onset_in(since), best)

    def _note_best(self, window: Window, past: Past) -> None:
        best, level = self._best, window.mean
        rows = len(best.rows) if best else 1
        if len(window) < 2 or window.span < 5 or (level <= self._level and len(window) <= rows):
            return
        noise = max(window.noise, past.recent(Role.REWARD, 200).noise)
        # A mean of few rows may be luck, so each is taken at two standard errors less.
        if level - 2 * noise / math.sqrt(len(window)) >= self._level - 2 * noise / math.sqrt(rows):
            self._level, self._lowest = level, min(self._lowest, level)
            spreads = past.recent(Role.REWARD_STD, len(window))
            scale = max(level - self._lowest, spreads.mean if spreads else 0, 2 * noise)
            self._best = Best(window, past.recent(Role.REWARD, 80), noise, scale)

    def _severity(self, best: Best, window: Window) -> Severity | None:
        drop = self._level - window.mean
        if drop <= max(best.scale * self.warning_drop, abs(self._level) * 1e-5):
            return None
        # Among few steps, the lowest can all come last by chance.
        spans = (min(round(best.rows.span), 50), min(round(window.span), 50))
        if math.comb(sum(spans), spans[0]) < 20_000:
            return None
        # An early best is the best of few windows, so it owes less to luck.
        luck = min(0.6 + 0.1 * math.log(max(best.rows.steps[-1] / best.rows.steps_a_row, 1)), 1)
        shifts = (level_shift(each, window, noise=best.noise) for each in (best.rows, best.longer))
        errors = -min(shift.z for shift in shifts) / luck
        # A short dip may be a streak of hard prompts, so it must be twice as clear.
        is_sure = errors >= self.critical_errors * (2 if window.span < 20 else 1)
        if drop >= best.scale * self.critical_drop and is_sure:
            return Severity.CRITICAL
        return Severity.WARNING if errors >= self.warning_errors else None

    def explain(self, finding: Finding[Best], past: Past) -> Wording:
        now = past.since(Role.REWARD, finding.onset, 20).mean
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
