"""Which of several runs is best, and how far that can be trusted."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.stats.windows import Window
from rlwatch_tui.store.differences import rounded
from rlwatch_tui.text.formatting import count, listing, number, plain
from rlwatch_tui.trainers.choice import setting
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.views.settings import Setting, differing

# The recent rows: a quarter of a short run, then 50, then a twentieth of a long one.
_LEAST_ROWS, _USUAL_ROWS, _MOST_ROWS = 3, 50, 1000
# In standard errors of the difference.
_CLEAR = 2.0
# Runs whose last steps are this close count as at the same step.
_SAME_STEP = 0.95
_MOST_NAMED = 4
_SEED = re.compile(r"(?:^|[._])seed$")


class Estimate(NamedTuple):
    mean: float
    # The standard error of the mean; None for a single row.
    error: float | None

    def is_within_noise_of(self, other: "Estimate") -> bool:
        if self.error is None or other.error is None:
            return True
        return abs(self.mean - other.mean) <= _CLEAR * math.hypot(self.error, other.error)

    def __str__(self) -> str:
        if not self.error or not 1e-4 < self.error < 1e4 or abs(self.mean) >= 1e6:
            noise = f" ±{number(self.error, 2)}" if self.error else ""
            return number(self.mean) + noise
        decimals = max(-math.floor(math.log10(self.error)), 2 if abs(self.mean) < 10 else 0)
        return f"{self.mean:.{decimals}f} ±{self.error:.{decimals}f}"


class BestEvaluation(NamedTuple):
    reward: float
    step: int
    # The checkpoint of that very step, if it is on disk.
    checkpoint: Path | None

    def __str__(self) -> str:
        saved = f"in {plain(self.checkpoint.name)}" if self.checkpoint else "with no checkpoint"
        return f"{number(self.reward)} at step {self.step:,}, {saved}"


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


class Comparison(NamedTuple):
    # The highest reward first.
    standings: tuple[Standing, ...]
    settings: tuple[Setting, ...]
    # The best, and those within its noise.
    leaders: tuple[Standing, ...]
    totals_compare: bool
    notes: tuple[str, ...]
    # What the runs' names all begin with, which the notes leave out.
    prefix: str


def compare(runs: Sequence[Snapshot], by_seed: bool = False) -> Comparison:
    settings, prefix = differing(runs), shared_prefix([run.name for run in runs])
    standings = [
        _standing(run, tuple(each.values[index] for each in settings))
        for index, run in enumerate(runs)
    ]
    if by_seed:
        standings = _by_seed(standings, settings)
    standings.sort(key=lambda each: (-each.reward.mean if each.reward else math.inf, each.name))
    scored = [each for each in standings if each.reward]
    kinds = _by_reward_functions(scored)
    # The lead is among the most that compare. A run that logs no functions may have theirs.
    usual = max(kinds.values(), key=len, default=[])
    others = {each.name for kind in kinds.values() if kind is not usual for each in kind}
    rivals = [each for each in scored if each.name not in others]
    leaders = _leaders(rivals) if len(rivals) > 1 else []
    notes = (
        *_on_functions(kinds, prefix),
        *_on_the_lead(leaders, rivals, prefix, len(rivals) < len(scored)),
        *_on_steps(scored, rivals, prefix),
    )
    return Comparison(
        tuple(standings), tuple(settings), tuple(leaders), len(kinds) < 2, notes, prefix
    )


def recent(run: Snapshot, role: Role, through: float = math.inf) -> Window | None:
    metric = run.metric(role)
    if metric is None:
        return None
    end = metric.series.count_through(through)
    rows = min(max(min(end // 4, _USUAL_ROWS), end // 20, _LEAST_ROWS), _MOST_ROWS)
    return metric.series.rows(end - rows, end) or None


def _estimate(values: Sequence[float]) -> Estimate | None:
    if not values or not max(map(abs, values)) < 1e100:
        return None
    window = Window(range(len(values)), values)
    error = window.deviation / math.sqrt(len(values) - 1) if len(values) > 1 else None
    # A constant's deviation is rounding alone.
    return Estimate(window.mean, error and error * (error > 1e-9 * abs(window.mean)))


def _reward(runs: Sequence[Snapshot], through: float = math.inf) -> Estimate | None:
    """Over several seeds, the noise is that between them, and no less than that within them."""
    windows = (recent(run, Role.REWARD, through) for run in runs)
    each = [found for window in windows if window and (found := _estimate(window.values))]
    between = _estimate([one.mean for one in each])
    if between is None or len(each) == 1:
        return each[0] if each else None
    within = math.hypot(*(one.error or 0 for one in each)) / len(each)
    return between._replace(error=max(between.error or 0, within))


def _standing(run: Snapshot, values: tuple[object, ...]) -> Standing:
    evaluation, best, kl = run.metric(Role.EVAL_REWARD), None, recent(run, Role.KL)
    if evaluation and (rows := evaluation.series.rows(0, len(evaluation.series))):
        saved, top = run.saved.checkpoints, max(rows.values)
        steps = [step for step, value in zip(rows.steps, rows.values, strict=True) if value == top]
        step = next((each for each in steps if each in saved), steps[0])
        best = BestEvaluation(top, step, saved.get(step))
    # The median, since one spike would swamp a mean of KL.
    return Standing(
        run.name, (run,), run.step, _reward([run]), best, kl.median if kl else None, values
    )


def _by_seed(standings: list[Standing], settings: list[Setting]) -> list[Standing]:
    is_seed = [bool(_SEED.search(each.name)) for each in settings]
    alike: dict[object, list[Standing]] = {}
    for each in standings:
        rest = tuple(value for value, seed in zip(each.values, is_seed, strict=True) if not seed)
        alike.setdefault((rest, _reward_functions(each)), []).append(each)
    grouped = []
    for group in alike.values():
        # With the same seed too, they differ in something that the settings do not record.
        if len({each.values for each in group}) < 2:
            grouped += group
            continue
        runs = tuple(each.runs[0] for each in group)
        columns = (tuple(dict.fromkeys(c)) for c in zip(*(e.values for e in group), strict=True))
        step = min((each.step for each in group if each.step), default=None)
        kls = [each.kl for each in group if each.kl is not None]
        bests = (each.best_evaluation for each in group if each.best_evaluation)
        grouped.append(
            Standing(
                f"{min(each.name for each in group)} +{len(group) - 1}",
                runs,
                step,
                _reward(runs, step or math.inf),
                max(bests, key=lambda best: best.reward, default=None),
                sum(kls) / len(kls) if kls else None,
                tuple(column[0] if len(column) == 1 else column for column in columns),
            )
        )
    return grouped


_Functions = tuple[frozenset[str], object]


def _reward_functions(standing: Standing) -> _Functions:
    """Their names, and their weights unless all are 1."""
    run = standing.runs[0]
    weights = rounded(setting(run.settings.values, "reward_weights"))
    is_weighted = isinstance(weights, tuple) and any(each != 1 for each in weights)
    return run.reward_functions, weights if is_weighted else None


def _by_reward_functions(standings: Sequence[Standing]) -> dict[_Functions, list[Standing]]:
    kinds: dict[_Functions, list[Standing]] = {}
    for each in standings:
        if any(functions := _reward_functions(each)):
            kinds.setdefault(functions, []).append(each)
    return kinds


def _leaders(ranked: Sequence[Standing]) -> list[Standing]:
    best = ranked[0].reward if ranked else None
    return [
        each for each in ranked if best and each.reward and best.is_within_noise_of(each.reward)
    ]


def _names(standings: Sequence[Standing], prefix: str) -> str:
    names = [each.name.removeprefix(prefix) for each in standings]
    more = len(names) - _MOST_NAMED + 1
    return listing([*names[: _MOST_NAMED - 1], count(more, "other")] if more > 1 else names)


def _on_the_lead(
    leaders: Sequence[Standing], rivals: Sequence[Standing], prefix: str, is_part: bool
) -> Iterator[str]:
    among = " among those that compare" * is_part
    if len(leaders) > 1:
        yield f"No clear winner{among}: {_names(leaders, prefix)} are within noise of each other."
    elif len(rivals) > 1:
        first, second = (_names([each], prefix) for each in rivals[:2])
        yield f"{first} leads{among}: {rivals[0].reward}, against {rivals[1].reward} for {second}."


def _on_functions(kinds: dict[_Functions, list[Standing]], prefix: str) -> Iterator[str]:
    if len(kinds) < 2:
        return
    (usual, _), *others = sorted(kinds, key=lambda kind: -len(kinds[kind]))
    clauses = []
    for kind in others[:_MOST_NAMED]:
        one = len(kinds[kind]) == 1
        more, fewer = (listing(sorted(map(plain, s))) for s in (kind[0] - usual, usual - kind[0]))
        ways = [f"{'is' if one else 'are'} also rewarded for {more}"] if more else []
        ways += [f"{'is' if one else 'are'} not rewarded for {fewer}"] if fewer else []
        ways = ways or [f"{'has' if one else 'have'} other reward weights"]
        clauses.append(f"{_names(kinds[kind], prefix)} {listing(ways)}")
    yield f"Totals do not all compare: {'; '.join(clauses)}."


def _on_steps(every: Sequence[Standing], rivals: Sequence[Standing], prefix: str) -> Iterator[str]:
    """Compares again at the last step that the two best have both reached."""
    steps = [each.step for each in every if each.step]
    if len(steps) < 2 or min(steps) >= _SAME_STEP * max(steps):
        return
    note = f"The runs are at different steps, {min(steps):,} to {max(steps):,}."
    best = [each.step or 0 for each in rivals[:2]]
    common = min(best)
    reached = (each for each in rivals if (each.step or 0) >= common)
    then = [each._replace(reward=_reward(each.runs, common)) for each in reached]
    then.sort(key=lambda each: -each.reward.mean if each.reward else math.inf)
    if common < _SAME_STEP * max(best) and (leaders := _leaders(then)):
        how = f"led with {leaders[0].reward}" if len(leaders) == 1 else "were within noise"
        note += f" At step {common:,}, {_names(leaders, prefix)} {how}."
    yield note


def shared_prefix(names: list[str]) -> str:
    """Whole words only, and only if every name has more."""
    alike = takewhile(lambda letters: len(set(letters)) == 1, zip(*names, strict=False))
    prefix = re.sub(r"[^-_/ ]*$", "", "".join(letters[0] for letters in alike))
    rests = [name[len(prefix) :] for name in names]
    return prefix if len(prefix) > 8 and all(rest[:1].isalpha() for rest in rests) else ""
