"""Where one run stands, or a group of runs that differ only by seed: reward, evaluation and KL."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.stats.windows import Window
from rlwatch_tui.store.differences import rounded
from rlwatch_tui.text.formatting import number
from rlwatch_tui.trainers.choice import setting
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.views.settings import Setting
from rlwatch_tui.views.shared_sets import (
    BestEvaluation,
    SharedSets,
    best_evaluation,
    mean_over_seeds,
)

# The recent rows: a quarter of a short run, then 50, then a twentieth of a long one.
_MIN_ROWS = 3
_USUAL_ROWS = 50
_MAX_ROWS = 1000
# Two means differ clearly at this many standard errors of their difference.
_CLEAR_ERRORS = 2.0
_SEED = re.compile(r"(?:^|[._])seed$")


class Estimate(NamedTuple):
    mean: float
    # The standard error of the mean; None for a single row.
    error: float | None

    def is_within_noise_of(self, other: "Estimate") -> bool:
        if self.error is None or other.error is None:
            return True
        return abs(self.mean - other.mean) <= _CLEAR_ERRORS * math.hypot(self.error, other.error)

    def __str__(self) -> str:
        if not self.error:
            return number(self.mean)
        if not 1e-4 < self.error < 1e4 or abs(self.mean) >= 1e6:
            return f"{number(self.mean)} ±{number(self.error, 2)}"
        min_decimals = 2 if abs(self.mean) < 10 else 0
        decimals = max(-math.floor(math.log10(self.error)), min_decimals)
        return f"{self.mean:.{decimals}f} ±{self.error:.{decimals}f}"


class RewardSetup(NamedTuple):
    """What a total reward is made of. Totals compare only if this is the same."""

    functions: frozenset[str]
    # None if all are 1.
    weights: object


class Standing(NamedTuple):
    """One run, or those that differ only by seed."""

    name: str
    runs: tuple[Snapshot, ...]
    step: int | None
    reward: Estimate | None
    best_evaluation: BestEvaluation | None
    kl: float | None
    # Its value of each setting that differs.
    values: tuple[object, ...]

    @property
    def worst(self) -> Snapshot:
        return min(self.runs, key=lambda run: run.rank)

    @property
    def reward_rank(self) -> float:
        """Sorts the highest reward first, and runs with none last."""
        return -self.reward.mean if self.reward else math.inf

    @property
    def evaluation_rank(self) -> tuple[float, float, str]:
        """Sorts the best held-out score first, and runs with none by their reward."""
        best = self.best_evaluation
        return -best.reward if best else math.inf, self.reward_rank, self.name

    @property
    def reward_setup(self) -> RewardSetup:
        run = self.runs[0]
        weights = rounded(setting(run.settings.values, "reward_weights"))
        is_weighted = isinstance(weights, tuple) and any(each != 1 for each in weights)
        return RewardSetup(run.reward_functions, weights if is_weighted else None)


def standing_of(run: Snapshot, values: tuple[object, ...], shared: SharedSets) -> Standing:
    kl_rows = _recent(run, Role.KL)
    # The median, since one spike would swamp a mean of KL.
    kl = kl_rows.median if kl_rows else None
    reward = recent_reward([run])
    return Standing(run.name, (run,), run.step, reward, best_evaluation(run, shared), kl, values)


def recent_reward(runs: Sequence[Snapshot], through: float = math.inf) -> Estimate | None:
    """Over several seeds, the noise is that between them, and no less than that within them."""
    estimates = []
    for run in runs:
        window = _recent(run, Role.REWARD, through)
        if window and (estimate := _estimate(window.values)):
            estimates.append(estimate)
    if not estimates:
        return None
    between = _estimate([each.mean for each in estimates])
    if between is None or len(estimates) == 1:
        return estimates[0]
    within = math.hypot(*(each.error or 0 for each in estimates)) / len(estimates)
    return between._replace(error=max(between.error or 0, within))


def grouped_by_seed(standings: list[Standing], settings: list[Setting]) -> list[Standing]:
    not_seeds = [index for index, each in enumerate(settings) if not _SEED.search(each.name)]
    alike: dict[object, list[Standing]] = {}
    for each in standings:
        other_values = tuple(each.values[index] for index in not_seeds)
        alike.setdefault((other_values, each.reward_setup), []).append(each)
    grouped = []
    for group in alike.values():
        if len({each.values for each in group}) > 1:
            grouped.append(_joined(group))
        else:
            # With the same seed too, they differ in something that the settings do not record.
            grouped += group
    return grouped


def _joined(group: list[Standing]) -> Standing:
    runs = tuple(each.runs[0] for each in group)
    step = min((each.step for each in group if each.step), default=None)
    kls = [each.kl for each in group if each.kl is not None]
    evaluations = [each.best_evaluation for each in group if each.best_evaluation]
    values = []
    for of_one_setting in zip(*(each.values for each in group), strict=True):
        distinct = tuple(dict.fromkeys(of_one_setting))
        values.append(distinct[0] if len(distinct) == 1 else distinct)
    return Standing(
        name=f"{min(each.name for each in group)} +{len(group) - 1}",
        runs=runs,
        step=step,
        reward=recent_reward(runs, step or math.inf),
        best_evaluation=mean_over_seeds(evaluations),
        kl=sum(kls) / len(kls) if kls else None,
        values=tuple(values),
    )


def _recent(run: Snapshot, role: Role, through: float = math.inf) -> Window | None:
    metric = run.metric(role)
    if metric is None:
        return None
    end = metric.series.count_through(through)
    rows = min(max(min(end // 4, _USUAL_ROWS), end // 20, _MIN_ROWS), _MAX_ROWS)
    return metric.series.rows(end - rows, end) or None


def _estimate(values: Sequence[float]) -> Estimate | None:
    if not values or not max(map(abs, values)) < 1e100:
        return None
    window = Window(range(len(values)), values)
    if len(values) == 1:
        return Estimate(window.mean, None)
    error = window.deviation / math.sqrt(len(values) - 1)
    if error <= 1e-9 * abs(window.mean):
        # A constant's deviation is rounding alone.
        error = 0.0
    return Estimate(window.mean, error)
