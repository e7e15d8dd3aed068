"""Reward falls far below its best, beyond its noise."""

import math
from typing import NamedTuple

from rlwatch_tui.alerts.advice import advise
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, Clear, Finding, Rule
from rlwatch_tui.stats.onset import onset_beyond
from rlwatch_tui.stats.windows import Window
from rlwatch_tui.text import distinct
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.trainer import Trainer

_BEST_ROWS, _LEAST_BEST_ROWS = 50, 8
_MEMORY = 1000


class Best(NamedTuple):
    level: float
    step: int
    rows: int
    deviation: float
    # What a large change is in this run, whatever the reward's own scale and offset.
    scale: float


class RewardCollapse(Rule[Best]):
    name = "reward-collapse"
    traits = Traits(
        "Reward has fallen well below the best level that the run held, by more than its noise "
        "explains: the policy got worse, or the rewards or the data changed.",
        "reward collapsed",
        leads_to=("zero-std", "dead-reward", "plateau", "kl-drift", "length-shift"),
        go_back=True,
    )
    settings = ("warning_drop", "critical_drop")
    follows = (Role.REWARD,)
    confirm_looks = 2

    # The drop, as a part of the larger of the run's gain and the spread of its rewards.
    warning_drop: float = 0.4
    critical_drop: float = 0.7
    # In standard errors. High, since the best of many windows is lucky, and prompts come in runs.
    warning_errors: float = 6.0
    critical_errors: float = 8.0
    # A short window catches a cliff; a long one, a slide under much noise.
    windows: tuple[int, ...] = (5, 20, 80)

    def prepare(self, trainer: Trainer) -> None:
        self._best: Best | None = None
        self._lowest = math.inf
        self._onset = 0
        self._recovered_at = 0

    def judge(self, past: Past) -> Finding[Best] | Clear:
        self.stride = min(past.rows // 300 + 1, 16)
        recent = past.recent(Role.REWARD, self.windows[-1])
        self._note_best(recent[-_BEST_ROWS:] if past.rows > 30 else recent[-10:], past)
        best = self._best
        if best is None:
            return FINE
        severities = (self._severity(best, recent[-rows:]) for rows in self.windows)
        severity = max(filter(None, severities), default=None)
        if self.firing:
            drop = best.level - past.since(Role.REWARD, self._onset, self.windows[1]).mean
            if drop < best.scale * self.warning_drop * 0.6:
                self._recovered_at = self._recovered_at or past.step
                return FINE
            self._recovered_at = 0
            deep = drop >= best.scale * self.critical_drop * 0.8
            severity = max(severity or Severity.WARNING, self.firing if deep else Severity.WARNING)
        elif severity:
            # A second fall begins after the recovery from the first.
            best_from = past.before(Role.REWARD, best.step + 1, best.rows).steps[0]
            since_best = past.since(Role.REWARD, max(best_from, self._recovered_at), _MEMORY)
            low = min(recent[-rows:].mean for rows in self.windows)
            self._onset = onset_beyond(since_best, best.level, low)
        return Finding(severity, self._onset, best) if severity else FINE

    def _note_best(self, window: Window, past: Past) -> None:
        if len(window) < _LEAST_BEST_ROWS:
            return
        level, best = window.mean, self._best
        # An early best rests on few rows, so a fuller one that is about as good replaces it.
        fuller = best and len(window) > best.rows and level >= best.level - best.deviation / 2
        if best is None or level > best.level or fuller:
            self._lowest = min(self._lowest, level)
            spreads = past.recent(Role.REWARD_STD, len(window))
            noise = window.noise
            scale = max(level - self._lowest, spreads.mean if spreads else 0, 2 * noise)
            self._best = Best(level, past.step, len(window), noise, scale)

    def _severity(self, best: Best, window: Window) -> Severity | None:
        drop = best.level - window.mean
        if drop <= max(best.scale * self.warning_drop, abs(best.level) * 1e-5):
            return None
        # One wild row drags the mean down, but widens the deviation as much.
        deviation = max(best.deviation, window.deviation)
        error = deviation * math.sqrt(1 / len(window) + 1 / best.rows)
        if drop >= best.scale * self.critical_drop and drop >= self.critical_errors * error:
            return Severity.CRITICAL
        return Severity.WARNING if drop >= self.warning_errors * error else None

    def explain(self, finding: Finding[Best], past: Past) -> Wording:
        now = past.since(Role.REWARD, finding.onset, self.windows[1]).mean
        change = "from {} to {}".format(*distinct(finding.evidence.level, now))
        return Wording(
            f"Reward has fallen {change} since step {finding.onset:,}.",
            f"reward fell {change}",
            advise(
                past,
                "Read some completions ({show_completions}): gibberish means a damaged policy.",
                "If they look sound, check what changed in the rewards or the data.",
                "Otherwise lower {learning_rate}.",
            ),
        )
