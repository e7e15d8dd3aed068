"""Which of several runs is best, and how far that can be trusted."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.text.formatting import count, listing, pair, plain
from rlwatch_tui.views.labels import common_start
from rlwatch_tui.views.settings import Setting, differing
from rlwatch_tui.views.shared_sets import SharedSets, shared_sets
from rlwatch_tui.views.standings import (
    RewardSetup,
    Standing,
    grouped_by_seed,
    recent_reward,
    standing_of,
)

# A run that has made this share of another's steps counts as at the same step.
_SAME_STEP_SHARE = 0.95
_MAX_NAMED = 4
# A shorter start that all names share is not worth leaving out.
_MIN_PREFIX_LENGTH = 9


class Comparison(NamedTuple):
    # The highest reward first.
    standings: tuple[Standing, ...]
    settings: tuple[Setting, ...]
    # The best, and those within its noise.
    leaders: tuple[Standing, ...]
    totals_compare: bool
    shared: SharedSets
    # The best on the shared evaluation sets, and those within its noise.
    evaluation_leaders: tuple[Standing, ...]
    notes: tuple[str, ...]
    # What the runs' names all begin with, which the notes leave out.
    prefix: str

    @property
    def is_by_evaluation(self) -> bool:
        """Training reward is what gets gamed, so it decides only where no held-out score can."""
        return bool(self.evaluation_leaders)

    @property
    def best_first(self) -> list[Standing]:
        if self.is_by_evaluation:
            return sorted(self.standings, key=lambda each: each.evaluation_rank)
        return list(self.standings)


def compare(runs: Sequence[Snapshot], by_seed: bool = False) -> Comparison:
    settings = differing(runs)
    prefix = shared_prefix([run.name for run in runs])
    shared = shared_sets(runs)
    standings = [
        standing_of(run, tuple(each.values[index] for each in settings), shared)
        for index, run in enumerate(runs)
    ]
    if by_seed:
        standings = grouped_by_seed(standings, settings)
    standings.sort(key=lambda each: (each.reward_rank, each.name))
    scored = [each for each in standings if each.reward]
    setups = _by_reward_setup(scored)
    rivals = _rivals(scored, setups)
    leaders = _leaders(rivals) if len(rivals) > 1 else []
    evaluated = [each for each in standings if each.best_evaluation]
    evaluated.sort(key=lambda each: each.evaluation_rank)
    evaluation_leaders = _evaluation_leaders(evaluated)
    if evaluation_leaders:
        notes = [
            _note_on_evaluation(evaluation_leaders, evaluated, shared, prefix),
            _note_on_reward_leader(leaders, evaluation_leaders, prefix),
            _note_on_the_unevaluated(standings, prefix),
            _note_on_steps([], scored, prefix),
            _note_on_setups(setups, prefix),
        ]
    else:
        notes = [
            _note_on_setups(setups, prefix),
            _note_on_the_lead(leaders, rivals, scored, prefix),
            _note_on_steps(rivals, scored, prefix),
        ]
    if not shared.sets and any(run.evaluation for run in runs):
        notes.append("The runs share no evaluation set, so this goes by training reward.")
    return Comparison(
        standings=tuple(standings),
        settings=tuple(settings),
        leaders=tuple(leaders),
        totals_compare=len(setups) < 2,
        shared=shared,
        evaluation_leaders=tuple(evaluation_leaders),
        notes=tuple(filter(None, notes)),
        prefix=prefix,
    )


def shared_prefix(names: list[str]) -> str:
    """Whole words only, and only if every name has more."""
    prefix = re.sub(r"[^-_/ ]*$", "", common_start(names))
    all_go_on = all(name.removeprefix(prefix)[:1].isalpha() for name in names)
    return prefix if len(prefix) >= _MIN_PREFIX_LENGTH and all_go_on else ""


def _by_reward_setup(standings: Sequence[Standing]) -> dict[RewardSetup, list[Standing]]:
    """Runs that log neither functions nor weights are left out."""
    setups: dict[RewardSetup, list[Standing]] = {}
    for each in standings:
        setup = each.reward_setup
        if setup.functions or setup.weights:
            setups.setdefault(setup, []).append(each)
    return setups


def _rivals(scored: list[Standing], setups: dict[RewardSetup, list[Standing]]) -> list[Standing]:
    """The runs with the commonest setup, and those that log none and so may have it too."""
    commonest = max(setups.values(), key=len, default=[])
    others = {each.name for group in setups.values() if group is not commonest for each in group}
    return [each for each in scored if each.name not in others]


def _leaders(ranked: Sequence[Standing]) -> list[Standing]:
    if not ranked or (best := ranked[0].reward) is None:
        return []
    return [each for each in ranked if each.reward and best.is_within_noise_of(each.reward)]


def _evaluation_leaders(ranked: Sequence[Standing]) -> list[Standing]:
    if len(ranked) < 2 or (best := ranked[0].best_evaluation) is None:
        return []
    return [
        each
        for each in ranked
        if each.best_evaluation and best.is_within_noise_of(each.best_evaluation)
    ]


def _note_on_evaluation(
    leaders: list[Standing], ranked: list[Standing], shared: SharedSets, prefix: str
) -> str:
    subject = _subject(shared)
    if len(leaders) > 1:
        names = _names(leaders, prefix)
        return f"No clear winner on {subject}: {names} are within noise of each other."
    first, second = ranked[:2]
    assert first.best_evaluation
    assert second.best_evaluation
    best, next_best = pair(first.best_evaluation.reward, second.best_evaluation.reward)
    return (
        f"{_names([first], prefix)} leads on {subject}: {best} at its best, "
        f"against {next_best} for {_names([second], prefix)}."
    )


def _subject(shared: SharedSets) -> str:
    if len(shared.sets) > _MAX_NAMED:
        return f"the {len(shared.sets)} evaluation sets that all share"
    return listing([each.label for each in shared.sets])


def _note_on_reward_leader(
    by_reward: list[Standing], by_evaluation: list[Standing], prefix: str
) -> str | None:
    if not by_reward or any(each in by_evaluation for each in by_reward):
        return None
    return f"{_names(by_reward[:1], prefix)} has the highest training reward."


def _note_on_the_unevaluated(standings: list[Standing], prefix: str) -> str | None:
    missing = [each for each in standings if not each.best_evaluation]
    return f"Not evaluated: {_names(missing, prefix)}." if missing else None


def _names(standings: Sequence[Standing], prefix: str) -> str:
    names = [each.name.removeprefix(prefix) for each in standings]
    if len(names) > _MAX_NAMED:
        named = names[: _MAX_NAMED - 1]
        names = [*named, count(len(names) - len(named), "other")]
    return listing(names)


def _note_on_the_lead(
    leaders: list[Standing], rivals: list[Standing], scored: list[Standing], prefix: str
) -> str | None:
    among = " among those that compare" if len(rivals) < len(scored) else ""
    if len(leaders) > 1:
        return f"No clear winner{among}: {_names(leaders, prefix)} are within noise of each other."
    if len(rivals) < 2:
        return None
    first, second = rivals[:2]
    return (
        f"{_names([first], prefix)} leads{among}: {first.reward}, "
        f"against {second.reward} for {_names([second], prefix)}."
    )


def _note_on_setups(setups: dict[RewardSetup, list[Standing]], prefix: str) -> str | None:
    if len(setups) < 2:
        return None
    commonest, *others = sorted(setups, key=lambda setup: -len(setups[setup]))
    clauses = []
    for setup in others[:_MAX_NAMED]:
        difference = _difference(setup, commonest, len(setups[setup]))
        clauses.append(f"{_names(setups[setup], prefix)} {difference}")
    return f"Totals do not all compare: {'; '.join(clauses)}."


def _difference(setup: RewardSetup, usual: RewardSetup, run_count: int) -> str:
    verb = "is" if run_count == 1 else "are"
    ways = []
    if added := setup.functions - usual.functions:
        ways.append(f"{verb} also rewarded for {listing(sorted(map(plain, added)))}")
    if missing := usual.functions - setup.functions:
        ways.append(f"{verb} not rewarded for {listing(sorted(map(plain, missing)))}")
    if ways:
        return listing(ways)
    return "has other reward weights" if run_count == 1 else "have other reward weights"


def _note_on_steps(rivals: list[Standing], scored: list[Standing], prefix: str) -> str | None:
    """Compares again at the last step that the two best have both reached."""
    steps = [each.step for each in scored if each.step]
    if len(steps) < 2 or _are_level(steps):
        return None
    note = f"The runs are at different steps, {min(steps):,} to {max(steps):,}."
    steps_of_the_best = [each.step or 0 for each in rivals[:2]]
    if not steps_of_the_best or _are_level(steps_of_the_best):
        return note
    common = min(steps_of_the_best)
    reached = (each for each in rivals if (each.step or 0) >= common)
    back_then = [each._replace(reward=recent_reward(each.runs, common)) for each in reached]
    leaders = _leaders(sorted(back_then, key=lambda each: each.reward_rank))
    if not leaders:
        return note
    outcome = f"led with {leaders[0].reward}" if len(leaders) == 1 else "were within noise"
    return f"{note} At step {common:,}, {_names(leaders, prefix)} {outcome}."


def _are_level(steps: list[int]) -> bool:
    return min(steps) >= _SAME_STEP_SHARE * max(steps)
