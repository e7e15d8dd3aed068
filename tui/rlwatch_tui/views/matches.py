"""How often the completions match a search at each step, and their reward with and without it."""

from collections.abc import Callable, Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

from rlwatch_tui.sources.completions.batch import Batch
from rlwatch_tui.sources.completions.reader import Completions, RunClues
from rlwatch_tui.sources.completions.stored import Stored
from rlwatch_tui.store.series import Series, SeriesView
from rlwatch_tui.text.formatting import count, number, pair, percent, signed
from rlwatch_tui.text.matcher import Matcher

# The early and the late share are each of this part of the steps.
_END_PART = 5


class _Mean(NamedTuple):
    total: float = 0.0
    size: int = 0

    @classmethod
    def of(cls, values: Sequence[float]) -> "_Mean":
        return cls(sum(values), len(values))

    @classmethod
    def pooled(cls, means: Iterable["_Mean"]) -> "_Mean":
        listed = list(means)
        return cls(sum(each.total for each in listed), sum(each.size for each in listed))

    @property
    def value(self) -> float | None:
        return self.total / self.size if self.size else None


class _StepCount(NamedTuple):
    stored: Stored
    share: _Mean
    reward_with: _Mean
    reward_without: _Mean
    # One value for each group that holds completions of both kinds.
    gain_in_group: _Mean


class Matches(NamedTuple):
    shares: SeriesView
    matching: int
    completions: int
    early_share: float
    late_share: float
    reward_with: float | None
    reward_without: float | None
    # The mean reward with it less that without it, in the groups that hold both.
    gain_in_group: float | None
    mixed_groups: int
    # There are no training batches, so the evaluations are what was counted.
    is_of_evaluations: bool
    # The share of the steps that have been read.
    done: float

    @property
    def ends(self) -> str:
        return f"{percent(self.early_share)} early, {percent(self.late_share)} late"

    @property
    def sentence(self) -> str:
        noun = "evaluated completion" if self.is_of_evaluations else "completion"
        words = f"In {self.matching:,} of {count(self.completions, noun)}"
        if self.done < 1:
            words += f" so far ({percent(self.done)} read)"
        if self.reward_with is None:
            return f"{words}."
        if self.reward_without is None:
            return f"{words}. Reward {number(self.reward_with)} with it."
        with_it, without = pair(self.reward_with, self.reward_without)
        words += f". Reward {with_it} with it, {without} without"
        if self.gain_in_group is None:
            return f"{words}; no group has both."
        groups = count(self.mixed_groups, "group")
        return f"{words}; {signed(self.gain_in_group, 2)} within {groups}."


class MatchCounter:
    """For one search. Each file is read once, and again only if it changes."""

    def __init__(self, clues: RunClues) -> None:
        self._reader = Completions(clues)
        self._counts: dict[int, _StepCount] = {}

    def update(
        self, clues: RunClues, matcher: Matcher, after_each_step: Callable[[], None] = lambda: None
    ) -> None:
        reader = self._reader
        if clues.scoring != reader.clues.scoring:
            self._counts = {}
        reader.look(clues)
        steps = self._training_steps() or reader.steps
        self._counts = {
            step: self._counts[step]
            for step in steps
            if step in self._counts and self._counts[step].stored == reader.stored[step]
        }
        for step in _coarse_to_fine([step for step in steps if step not in self._counts]):
            self._counts[step] = _count(reader.read(step), reader.stored[step], matcher)
            after_each_step()

    def matches(self) -> Matches | None:
        """None if no completion has been read."""
        counts = {step: each for step, each in sorted(self._counts.items()) if each.share.size}
        if not counts:
            return None
        shares = Series()
        for step, each in counts.items():
            shares.put(step, each.share.value or 0)
        listed = list(counts.values())
        end_steps = max(len(listed) // _END_PART, 1)
        overall = _Mean.pooled(each.share for each in listed)
        gain = _Mean.pooled(each.gain_in_group for each in listed)
        training_steps = self._training_steps()
        return Matches(
            shares=shares.view(),
            matching=round(overall.total),
            completions=overall.size,
            early_share=_Mean.pooled(each.share for each in listed[:end_steps]).value or 0,
            late_share=_Mean.pooled(each.share for each in listed[-end_steps:]).value or 0,
            reward_with=_Mean.pooled(each.reward_with for each in listed).value,
            reward_without=_Mean.pooled(each.reward_without for each in listed).value,
            gain_in_group=gain.value,
            mixed_groups=gain.size,
            is_of_evaluations=not training_steps,
            done=len(self._counts) / len(training_steps or self._reader.steps),
        )

    def _training_steps(self) -> tuple[int, ...]:
        reader = self._reader
        is_evaluation = reader.clues.is_evaluation
        return tuple(step for step in reader.steps if not is_evaluation(step, reader.stored[step]))


def _coarse_to_fine(steps: Sequence[int]) -> list[int]:
    """Every 1,024th, then every 512th and so on, so that a part of the work shows the whole run."""
    # `n & -n` is the largest power of two that divides n.
    ranked = sorted(enumerate(steps, 1), key=lambda entry: entry[0] & -entry[0], reverse=True)
    return [step for _, step in ranked]


def _count(batch: Batch, stored: Stored, matcher: Matcher) -> _StepCount:
    hits = matcher.hits([each.text for group in batch.groups for each in group.completions])
    hits_left = iter(hits)
    with_it: list[float] = []
    without: list[float] = []
    gains = []
    for group in batch.groups:
        rewards: dict[bool, list[float]] = {True: [], False: []}
        for completion in group.completions:
            is_hit = next(hits_left)
            if completion.total is not None:
                rewards[is_hit].append(completion.total)
        with_it += rewards[True]
        without += rewards[False]
        if all(rewards.values()):
            gains.append(fmean(rewards[True]) - fmean(rewards[False]))
    return _StepCount(stored, _Mean.of(hits), _Mean.of(with_it), _Mean.of(without), _Mean.of(gains))
