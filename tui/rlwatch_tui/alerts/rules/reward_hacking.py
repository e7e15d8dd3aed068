"""Total reward rises while one reward function falls.

A warning. Functions that are named for length or a penalty are exempt.
"""

import math
import re
from typing import NamedTuple

from rlwatch_tui.alerts.advice import Fallback, advise, how_to_log
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.held_out import LEAST_FALL
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, Evidence, Finding, NoFinding, Rule
from rlwatch_tui.stats.shift import Shift
from rlwatch_tui.stats.trend import MIN_PART_ROWS, PARTS, trend
from rlwatch_tui.stats.windows import Window
from rlwatch_tui.store.history import History
from rlwatch_tui.store.series import SeriesView
from rlwatch_tui.text.formatting import from_to, plain
from rlwatch_tui.text.patterns import pattern
from rlwatch_tui.trainers.roles import Role

# Trading a little brevity or style for the right answer is the point of having both.
_SIDE_GOAL = pattern(r"penal|length|brevity|concis|overlong|repetit|cosine", re.IGNORECASE)
# A fall is sought from each of these points of the run on.
_START_SHARES = (0, 1 / 2, 3 / 4)
_MIN_ROWS = 6
_MIN_STEPS = 12
# A metric's present level is the mean of the last third of its rows, up to this many.
_MAX_LEVEL_ROWS = 30


class RewardHackingRule(Rule[Evidence]):
    """Each witness of a hack has a rule of its own. They share a name and their settings."""

    name = "reward-hacking"
    traits = Traits(
        "The total goes up while something that you care about goes down: the policy may have "
        "found a cheaper way to be paid.",
        "one reward fell as the total rose",
        leads_to=("length-shift", "truncation", "entropy-collapse", "kl-drift", "dead-reward"),
        go_back=True,
    )
    settings = ("least_fall", "least_eval_fall")
    follows = (Role.REWARD,)

    # A function's fall, as a share of the total's rise.
    least_fall: float = 0.15
    # An evaluation set's fall, as a share of its best score.
    least_eval_fall: float = LEAST_FALL

    def lacks(self, history: History) -> str:
        return f"two reward functions or {how_to_log(Role.EVAL_REWARD, history.trainer)}"


class Divergence(NamedTuple):
    # The name of the reward function.
    metric: str
    fall: Shift
    total_before: float


class RewardHacking(RewardHackingRule[Divergence]):
    evaluations_to_fire = 2
    evaluations_to_resolve = 3
    max_stride = 2000

    # In standard errors. High, since many stretches and functions are tried.
    min_z: float = 4.5

    def followed(self, history: History) -> tuple[str, SeriesView] | None:
        return super().followed(history) if len(history.parts) > 1 else None

    def judge(self, past: Past) -> Finding[Divergence] | NoFinding:
        total_now = _present_level(Role.REWARD, past)
        if self.active_finding:
            metric, fall, total_before = self.active_finding.evidence
            if _present_level(metric, past) > _halfway(fall) or total_now < total_before:
                return FINE
            return self.active_finding

        levels = {metric: _present_level(metric, past) for metric in _watched_metrics(past)}
        for share in _START_SHARES:
            since = past.step * share
            total = past.sample(Role.REWARD, since)
            if total and total_now > min(_starting_levels(total)):
                for metric, now in levels.items():
                    if finding := self._find_divergence(metric, now, since, past):
                        return finding
        return FINE

    def _find_divergence(
        self, metric: str, now: float, since: float, past: Past
    ) -> Finding[Divergence] | None:
        window = past.sample(metric, since)
        if len(window) < _MIN_ROWS or window.span < _MIN_STEPS:
            return None
        before = max(_starting_levels(window))
        # The first test spares most metrics the cost of working out their noise.
        if now >= before or now >= before - window.noise / 2:
            return None
        fall = trend(window)
        # With few points a line fits well by chance, so they need more.
        min_z = self.min_z * (1 + 2 / len(window))
        if fall.z > -min_z:
            return None
        total = trend(past.sample(Role.REWARD, since))
        is_large = -fall.change >= total.change * self.least_fall
        is_still_down = now < _halfway(fall)
        if total.rose and is_large and is_still_down:
            divergence = Divergence(metric, fall, total.before)
            return Finding(Severity.WARNING, fall.onset_in(window), divergence)
        return None

    def explain(self, finding: Finding[Divergence], past: Past) -> Wording:
        metric, change, total_before = finding.evidence
        name = plain(metric)
        fall = from_to(change.before, past.present(metric).mean)
        rise = from_to(total_before, past.present(Role.REWARD).mean)
        return Wording(
            f"Since about step {finding.onset:,}, {name} has fallen {fall} while total reward rose "
            f"{rise}: likely reward hacking.",
            f"{name} fell as the total rose",
            advise(
                past,
                "Read the best-paid completions{show_completions:how}.",
                "Raise the weight of {name} in {reward_weights}, or pay the other rewards only "
                "when it is earned.",
                Fallback("Raise {kl_weight}."),
                name=name,
            ),
            reward_function=metric,
        )


def _watched_metrics(past: Past) -> list[str]:
    functions = past.reward_functions
    if len(functions) < 2:
        return []
    return [name for name in functions if not _SIDE_GOAL.search(name)]


def _starting_levels(window: Window) -> tuple[float, float]:
    """The two levels that `trend` may start from. They rule out most changes far more cheaply."""
    first_rows = window.values[:MIN_PART_ROWS]
    first_part = window.values[: max(len(window) // PARTS, 1)]
    return sum(first_rows) / len(first_rows), sum(first_part) / len(first_part)


def _present_level(metric: Role | str, past: Past) -> float:
    rows = min(past.count(metric) // 3 + 1, _MAX_LEVEL_ROWS)
    window = past.last_rows(metric, rows)
    return window.mean if window else math.nan


def _halfway(fall: Shift) -> float:
    return fall.before + fall.change / 2
