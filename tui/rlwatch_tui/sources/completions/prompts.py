"""How each prompt has fared over all logged steps. Of its text, only an excerpt is kept."""

import math
import threading
from array import array
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

from rlwatch_tui.sources.completions.batch import TIE, Batch, Completion, Group, prompt_key
from rlwatch_tui.sources.completions.prompt_totals import PromptTotals
from rlwatch_tui.sources.completions.reader import Completions, RunClues
from rlwatch_tui.sources.completions.stored import Stored
from rlwatch_tui.text.excerpts import prompt_excerpt

# Two ties in a row are common by chance.
_MIN_GROUPS_FOR_ALWAYS_TIED = 3
_EMPTY_TOTALS = PromptTotals().pack()
# The waste of a prompt that occurs in none of the batches that are counted.
_NOT_COUNTED = -1.0


class PromptRow(NamedTuple):
    key: int
    excerpt: str
    # A completion that is alone with its prompt is seen, but is no group.
    seen: int
    groups: int
    tied: int
    tied_at_floor: int
    tied_at_ceiling: int
    mean_reward: float
    # The rise of a line through its rewards, from first seen to last; None if seen too seldom.
    change: float | None
    is_change_clear: bool
    first_step: int
    last_step: int

    @property
    def always_tied(self) -> bool:
        return _is_always_tied(self.tied, self.groups)


class Excerpts:
    """Texts by number, packed: as separate strings they would take three times the memory."""

    def __init__(self) -> None:
        self._bytes = bytearray()
        self._ends = array("q", [0])

    def append(self, text: str) -> None:
        self._bytes += text.encode(errors="backslashreplace")
        self._ends.append(len(self._bytes))

    def __getitem__(self, number: int) -> str:
        return self._bytes[self._ends[number] : self._ends[number + 1]].decode()


class PromptTable(NamedTuple):
    """The index at one moment. A row is made when it is asked for."""

    # The prompts' numbers, the most wasteful first.
    order: Sequence[int]
    keys: Sequence[int]
    excerpts: Excerpts
    # Each prompt's packed `PromptTotals`. Bytes never change, so tables can share them.
    totals: Sequence[bytes]
    # The lowest and the highest reward of any completion.
    floor: float
    ceiling: float
    groups: int
    tied: int
    tied_at_floor: int
    tied_at_ceiling: int
    always_tied: int
    steps: int
    evaluations_left_out: int
    # There are no training batches, so the evaluations are what was counted.
    is_of_evaluations: bool
    # The columns that were added up although the log does not name them as reward functions.
    assumed_rewards: tuple[str, ...]
    problems: tuple[str, ...]
    # Why there are no completions, if there are none.
    why_none: str

    def row(self, rank: int) -> PromptRow:
        number = self.order[rank]
        totals = PromptTotals.unpack(self.totals[number])
        tied_at_floor = 0
        if _is_at_floor(totals.lowest_tie, self.floor):
            tied_at_floor = totals.tied_at_lowest
        tied_at_ceiling = 0
        if _is_at_ceiling(totals.highest_tie, self.floor, self.ceiling):
            tied_at_ceiling = totals.tied_at_highest
        change, is_change_clear = totals.trend()
        return PromptRow(
            key=self.keys[number],
            excerpt=self.excerpts[number],
            seen=totals.seen,
            groups=totals.groups,
            tied=totals.tied,
            tied_at_floor=tied_at_floor,
            tied_at_ceiling=tied_at_ceiling,
            mean_reward=totals.sum_y / totals.seen,
            change=change,
            is_change_clear=is_change_clear,
            first_step=totals.first_step,
            last_step=totals.last_step,
        )


def _is_always_tied(tied: int, groups: int) -> bool:
    return tied == groups and groups >= _MIN_GROUPS_FOR_ALWAYS_TIED


def _is_at_floor(reward: float, floor: float) -> bool:
    return reward <= floor + TIE


def _is_at_ceiling(reward: float, floor: float, ceiling: float) -> bool:
    """A run whose rewards are all the same has only a floor."""
    return reward >= ceiling - TIE > floor


class _GroupKind(IntEnum):
    # One completion alone with its prompt.
    SINGLE = 0
    MIXED = 1
    TIED = 2


def _kind_of(group: Group) -> _GroupKind:
    if len(group.completions) < 2:
        return _GroupKind.SINGLE
    return _GroupKind.TIED if group.tied else _GroupKind.MIXED


class _BatchSummary(NamedTuple):
    """Each group's prompt, mean reward and kind, so that counting again needs no second read."""

    step: int
    stored: Stored
    prompts: "array[int]"
    means: "array[float]"
    kinds: bytes
    # The lowest and the highest reward of any completion.
    lowest: float
    highest: float
    prompts_hash: int
    completions_hash: int
    problem: str | None

    def repeats(self, other: "_BatchSummary") -> bool:
        same_prompts = self.prompts_hash == other.prompts_hash
        return same_prompts and self.completions_hash == other.completions_hash


class PromptIndex:
    """Each file is read once, and again only if it changes. Any thread may call."""

    def __init__(self, clues: RunClues) -> None:
        self.table: PromptTable | None = None
        self._reader = Completions(clues)
        self._lock = threading.Lock()
        self._batches: dict[int, _BatchSummary] = {}
        # Prompts are numbered in the order in which they were first read.
        self._numbers_by_key: dict[int, int] = {}
        self._keys = array("q")
        self._excerpts = Excerpts()
        self._reward_names: tuple[str, ...] = ()
        self._reset_counts()

    def _reset_counts(self) -> None:
        self._counted: list[_BatchSummary] = []
        # By the prompt's number, its packed totals and the score that the table is sorted by.
        self._totals: list[bytes] = []
        self._waste = array("d")
        self._ties_by_reward = Counter[float]()
        self._groups = 0
        self._always_tied = 0

    def update(
        self, clues: RunClues, keep_going: Callable[[float], bool] = lambda _: True
    ) -> PromptTable | None:
        """`keep_going` is told the share done. If it says no, a later call takes up the rest."""
        with self._lock:
            reader = self._reader
            if clues.scoring != reader.clues.scoring:
                self._batches = {}
            reader.look(clues)
            self._batches = {
                step: batch
                for step, batch in self._batches.items()
                if reader.stored.get(step) == batch.stored
            }
            new_steps = [step for step in reader.steps if step not in self._batches]
            for done, step in enumerate(new_steps):
                if not keep_going(done / len(new_steps)):
                    return None
                self._batches[step] = self._summarise(reader.read(step), reader.stored[step])
            self.table = self._make_table()
            return self.table

    def steps_of(self, key: int) -> tuple[int, ...]:
        number = self._numbers_by_key.get(key)
        return tuple(batch.step for batch in self._counted if number in batch.prompts)

    def in_full(self, table: PromptTable) -> Iterator[tuple[str, PromptRow]]:
        """Each prompt's whole text, read again from its file, in the order first seen."""
        ranks_left = {table.keys[number]: rank for rank, number in enumerate(table.order)}
        for batch in self._counted:
            if not any(self._keys[number] in ranks_left for number in batch.prompts):
                continue
            for group in self._reader.read(batch.step).groups:
                rank = ranks_left.pop(prompt_key(group.prompt), None)
                if rank is not None:
                    yield group.prompt, table.row(rank)

    def _summarise(self, batch: Batch, stored: Stored) -> _BatchSummary:
        prompts = array("i")
        means = array("d")
        kinds = bytearray()
        completions: list[Completion] = []
        for group in batch.groups:
            mean = group.mean
            if mean is not None:
                prompts.append(self._number_of(group.prompt))
                means.append(mean)
                kinds.append(_kind_of(group))
                completions += group.completions
        rewards = [completion.total for completion in completions if completion.total is not None]
        self._reward_names = batch.reward_names or self._reward_names
        problem = batch.problem
        if batch.groups and not prompts:
            problem = f"{stored.path}: it holds no rewards"
        return _BatchSummary(
            batch.step,
            stored,
            prompts,
            means,
            bytes(kinds),
            lowest=min(rewards, default=math.inf),
            highest=max(rewards, default=-math.inf),
            prompts_hash=hash(prompts.tobytes()),
            completions_hash=hash(tuple(completion.text for completion in completions)),
            problem=problem,
        )

    def _number_of(self, prompt: str) -> int:
        key = prompt_key(prompt)
        if key not in self._numbers_by_key:
            self._numbers_by_key[key] = len(self._keys)
            self._keys.append(key)
            self._excerpts.append(prompt_excerpt(prompt))
        return self._numbers_by_key[key]

    def _make_table(self) -> PromptTable:
        batches = [self._batches[step] for step in sorted(self._batches)]
        training, evaluations = _split_off_evaluations(_distinct(batches), self._reader.clues)
        counted = training or evaluations
        self._count(counted)
        floor = min((batch.lowest for batch in counted), default=0.0)
        ceiling = max((batch.highest for batch in counted), default=0.0)
        ties = self._ties_by_reward.items()
        batch_problems = [batch.problem for batch in batches if batch.problem]
        return PromptTable(
            order=self._most_wasteful_first(),
            keys=self._keys,
            excerpts=self._excerpts,
            totals=self._totals[:],
            floor=floor,
            ceiling=ceiling,
            groups=self._groups,
            tied=self._ties_by_reward.total(),
            tied_at_floor=sum(n for reward, n in ties if _is_at_floor(reward, floor)),
            tied_at_ceiling=sum(n for reward, n in ties if _is_at_ceiling(reward, floor, ceiling)),
            always_tied=self._always_tied,
            steps=len(counted),
            evaluations_left_out=len(evaluations) if training else 0,
            is_of_evaluations=bool(evaluations) and not training,
            assumed_rewards=self._assumed_rewards(),
            problems=(*self._reader.problems, *batch_problems),
            why_none="" if batches else self._reader.why_none,
        )

    def _most_wasteful_first(self) -> "array[int]":
        waste = self._waste
        order = sorted(range(len(waste)), key=waste.__getitem__, reverse=True)
        return array("i", order[: len(order) - waste.count(_NOT_COUNTED)])

    def _assumed_rewards(self) -> tuple[str, ...]:
        scoring = self._reader.clues.scoring
        names = self._reward_names
        if scoring.weights or scoring.functions.intersection(names) or len(names) < 2:
            return ()
        return names

    def _count(self, batches: list[_BatchSummary]) -> None:
        """Add the new batches to the totals, or start over if earlier ones have changed."""
        if batches[: len(self._counted)] != self._counted:
            self._reset_counts()
        new_prompts = len(self._keys) - len(self._waste)
        self._totals.extend([_EMPTY_TOTALS] * new_prompts)
        self._waste.extend([_NOT_COUNTED] * new_prompts)
        for batch in batches[len(self._counted) :]:
            for number, mean, kind in zip(batch.prompts, batch.means, batch.kinds, strict=True):
                self._count_group(batch.step, number, mean, kind)
        self._counted = batches

    def _count_group(self, step: int, number: int, mean: float, kind: int) -> None:
        totals = PromptTotals.unpack(self._totals[number])
        if _is_always_tied(totals.tied, totals.groups):
            self._always_tied -= 1
        totals.add_reward(step, mean)
        if kind != _GroupKind.SINGLE:
            totals.groups += 1
            self._groups += 1
        if kind == _GroupKind.TIED:
            totals.add_tie(mean)
            self._ties_by_reward[mean] += 1
        self._totals[number] = totals.pack()
        # The share tied, pulled down where it rests on few groups. Those always tied come first.
        waste = totals.tied / (totals.groups + 2)
        if _is_always_tied(totals.tied, totals.groups):
            self._always_tied += 1
            waste += 1
        self._waste[number] = waste


def _distinct(batches: list[_BatchSummary]) -> list[_BatchSummary]:
    """Without empty batches and repeats: one that serves several updates is logged with each."""
    distinct: list[_BatchSummary] = []
    for batch in batches:
        is_repeat = distinct and batch.repeats(distinct[-1]) and not batch.stored.is_held_out
        if batch.prompts and not is_repeat:
            distinct.append(batch)
    return distinct


def _split_off_evaluations(
    batches: list[_BatchSummary], clues: RunClues
) -> tuple[list[_BatchSummary], list[_BatchSummary]]:
    """The training batches and the evaluations."""
    times_asked = Counter(batch.prompts_hash for batch in batches)
    training = []
    evaluations = []
    for batch in batches:
        # With no log to say, an evaluation shows by having the same prompts in the same order.
        recurs = len(batch.prompts) > 1 and times_asked[batch.prompts_hash] > 1
        looks_like_one = recurs and batch.stored.is_overwritten and not clues.reward
        if clues.is_evaluation(batch.step, batch.stored) or looks_like_one:
            evaluations.append(batch)
        else:
            training.append(batch)
    return training, evaluations
