"""Total reward rises while one part of it, or the evaluation reward, falls."""

import math
import re
from typing import NamedTuple

from rlwatch_tui.alerts.advice import (
    advise,
    how_to_log,
)
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, Clear, Finding, Rule
from rlwatch_tui.stats.shift import Shift
from rlwatch_tui.stats.trend import trend
from rlwatch_tui.stats.windows import Window
from rlwatch_tui.store.history import History
from rlwatch_tui.store.series import SeriesView
from rlwatch_tui.text.formatting import from_to, plain
from rlwatch_tui.text.patterns import pattern
from rlwatch_tui.trainers.roles import Role

# Trading a little brevity or style for the right answer is the point of having both.
_SIDE_GOAL = pattern(r"penal|length|brevity|concis|overlong|repetit|cosine", re.IGNORECASE)


class Divergence(NamedTuple):
    metric: Role | str
    fall: Shift
    total_before: float


class RewardHacking(Rule[Divergence]):
    name = "reward-hacking"
    traits = Traits(
        "The total goes up while something that you care about goes down: the policy may have "
        "found a cheaper way to be paid.",
        "one reward fell as the total rose",
        leads_to=("length-shift", "truncation", "entropy-collapse", "kl-drift", "dead-reward"),
        go_back=True,
    )
    settings = ("least_fall",)
    follows = (Role.REWARD,)
    confirm_looks = 2
    clear_looks = 3
    longest_stride = 2000

    # The fall, as a part of the total's rise.
    least_fall: float = 0.15
    # Many stretches and parts are tried, so the fall must be more than clear.
    falling_errors: float = 4.5

    def followed(self, history: History) -> tuple[str, SeriesView] | None:
        comparable = len(history.parts) > 1 or Role.EVAL_REWARD in history.roles
        return super().followed(history) if comparable else None

    def lacks(self, history: History) -> str:
        return f"two reward functions or {how_to_log(Role.EVAL_REWARD, history.trainer)}"

    def judge(self, past: Past) -> Finding[Divergence] | Clear:
        if self.held:
            metric, fall, total_before = self.held.evidence
            is_back = _latest(metric, past) > fall.before + fall.change / 2
            return FINE if is_back or _latest(Role.REWARD, past) < total_before else self.held
        parts = past.parts
        goals = [part for part in parts if len(parts) > 1 and not _SIDE_GOAL.search(part)]
        evaluation = [Role.EVAL_REWARD] * bool(past.count(Role.EVAL_REWARD))
        latest = {metric: _latest(metric, past) for metric in (*evaluation, *goals)}
        starts = (past.step * share for share in (0, 1 / 2, 3 / 4))
        found = (
            self._diverges(metric, now, since, past)
            for since in starts
            if (total := past.sample(Role.REWARD, since))
            and _latest(Role.REWARD, past) > min(_openings(total))
            for metric, now in latest.items()
        )
        return next(filter(None, found), FINE)

    def _diverges(
        self, metric: Role | str, now: float, since: float, past: Past
    ) -> Finding[Divergence] | None:
        window = past.sample(metric, since)
        if len(window) < 6 or window.span < 12:
            return None
        before = max(_openings(window))
        if now >= before or now >= before - window.noise / 2:
            return None
        fall = trend(window)
        # With few points, a line fits well by chance.
        if fall.z > -self.falling_errors * (1 + 2 / len(window)):
            return None
        total = trend(past.sample(Role.REWARD, since))
        is_still_down = now < fall.before + fall.change / 2
        if total.rose and -fall.change >= total.change * self.least_fall and is_still_down:
            found = Divergence(metric, fall, total.before)
            return Finding(Severity.WARNING, fall.onset_in(window), found)
        return None

    def explain(self, finding: Finding[Divergence], past: Past) -> Wording:
        metric, change, total_before = finding.evidence
        part = None if isinstance(metric, Role) else metric
        name = plain(part) if part else "evaluation reward"
        fall = from_to(change.before, _latest(metric, past))
        rise = from_to(total_before, _latest(Role.REWARD, past))
        return Wording(
            f"Since about step {finding.onset:,}, {name} has fallen {fall} while total reward rose "
            f"{rise}: likely {'reward hacking' if part else 'overfitting or reward hacking'}.",
            f"{name} fell as the total rose",
            advise(
                past,
                "Read the best-paid completions{show_completions:how}.",
                "Raise the weight of {name} in {reward_weights}, or pay the other rewards only "
                "when it is earned." * bool(part),
                "Raise {kl_weight}.",
                name=name,
            ),
            part=part,
        )


def _openings(window: Window) -> tuple[float, float]:
    """The levels that a trend may start from. They rule out most changes far more cheaply."""
    values, part = window.values, max(len(window) // 6, 1)
    return sum(values[:3]) / len(values[:3]), sum(values[:part]) / part


def _latest(metric: Role | str, past: Past) -> float:
    rows = 2 if metric is Role.EVAL_REWARD else min(past.count(metric) // 3 + 1, 30)
    window = past.recent(metric, rows)
    return window.mean if window else math.nan
