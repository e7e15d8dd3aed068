"""Total reward rises while one part of it, or the evaluation reward, falls."""

import math
import re
from typing import NamedTuple

from rlwatch_tui.alerts.advice import advise, how_to_log
from rlwatch_tui.alerts.alert import Severity, Traits, Wording
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.alerts.rule import FINE, Clear, Finding, Rule, slow_stride
from rlwatch_tui.stats.onset import onset_beyond
from rlwatch_tui.stats.windows import Window
from rlwatch_tui.store.history import History
from rlwatch_tui.store.series import SeriesView
from rlwatch_tui.text import distinct, plain
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.trainers.trainer import Trainer

_LEAST_ROWS = 12
_LEAST_EVALUATIONS = 5
# Trading a little brevity or style for the right answer is the point of having both.
_SIDE_GOAL = re.compile(r"penal|length|brevity|concis|overlong|repetit|cosine", re.IGNORECASE)


class Divergence(NamedTuple):
    metric: Role | str
    onset: int
    before: float
    after: float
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

    # The fall, as a part of the total's rise.
    least_fall: float = 0.15
    # Trends in standard errors. Many stretches and parts are tried, so these are strict.
    rising_errors: float = 3.5
    falling_errors: float = 4.5
    # The stretches tried, as parts of the run so far.
    stretches: tuple[float, ...] = (1, 1 / 2, 1 / 4)

    def prepare(self, trainer: Trainer) -> None:
        self._found: Divergence | None = None

    def followed(self, history: History) -> tuple[str, SeriesView] | None:
        comparable = len(history.parts) > 1 or Role.EVAL_REWARD in history.roles
        return super().followed(history) if comparable else None

    def lacks(self, history: History) -> str:
        return f"two reward functions or {how_to_log(Role.EVAL_REWARD, history.trainer)}"

    def judge(self, past: Past) -> Finding[Divergence] | Clear:
        self.stride = slow_stride(past)
        if not self.firing:
            candidates = _candidates(past)
            found = (self._search(past, candidates, stretch) for stretch in self.stretches)
            self._found = next(filter(None, found), None)
        elif self._found:
            now = _latest(self._found.metric, past)
            total = past.recent(Role.REWARD, 30).mean
            if (
                now > (self._found.before + self._found.after) / 2
                or total < self._found.total_before
            ):
                return FINE
        return Finding(Severity.WARNING, self._found.onset, self._found) if self._found else FINE

    def _search(
        self, past: Past, candidates: list[Role | str], stretch: float
    ) -> Divergence | None:
        since = past.step * (1 - stretch)
        for metric in candidates:
            window = past.sample(metric, since)
            if len(window) < (_LEAST_EVALUATIONS if metric is Role.EVAL_REWARD else _LEAST_ROWS):
                continue
            third = max(len(window) // 3, 2)
            before, after = window[:third].mean, window[-third:].mean
            # Most of the time nothing falls, and means are much cheaper than trends.
            if after >= before or _latest(metric, past) > (before + after) / 2:
                continue
            rewards = past.sample(Role.REWARD, since)
            if len(rewards) >= _LEAST_ROWS and self._diverge(window, rewards):
                onset = onset_beyond(window, before, after)
                return Divergence(metric, onset, before, after, rewards[: len(rewards) // 3].mean)
        return None

    def _diverge(self, falling: Window, rewards: Window) -> bool:
        trend = falling.trend
        # With few points, a line fits well by chance.
        if not trend.z < -self.falling_errors * (1 + 2 / (len(falling) - 2)):
            return False
        total = rewards.trend
        least = max(total.rise * self.least_fall, falling.noise / 2)
        return total.z >= self.rising_errors and -trend.rise >= least

    def explain(self, finding: Finding[Divergence], past: Past) -> Wording:
        metric, onset, before, _, total_before = finding.evidence
        part = None if isinstance(metric, Role) else metric
        name = plain(part) if part else "evaluation reward"
        fall = "from {} to {}".format(*distinct(before, _latest(metric, past)))
        rise = "from {} to {}".format(*distinct(total_before, past.recent(Role.REWARD, 30).mean))
        return Wording(
            f"Since about step {onset:,}, {name} has fallen {fall} while total reward rose {rise}: "
            f"likely {'reward hacking' if part else 'overfitting or reward hacking'}.",
            f"{name} fell as the total rose",
            advise(
                past,
                "Read the best-paid completions ({show_completions}).",
                "Give {name} more of {reward_weights}, or pay the rest only with it."
                if part
                else "",
                "Raise {kl_weight}.",
                name=name,
            ),
            part=part,
        )


def _candidates(past: Past) -> list[Role | str]:
    parts = past.parts
    goals = [part for part in parts if len(parts) > 1 and not _SIDE_GOAL.search(part)]
    return [Role.EVAL_REWARD, *goals] if past.count(Role.EVAL_REWARD) else [*goals]


def _latest(metric: Role | str, past: Past) -> float:
    window = past.recent(metric, 2 if isinstance(metric, Role) else 30)
    return window.mean if window else math.nan
