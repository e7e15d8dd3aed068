"""How each prompt has fared over all logged steps. Holds numbers, and of text only a few words."""

import math
import threading
from array import array
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from rlwatch_tui.sources.completions.batch import TIE, Batch, prompt_key
from rlwatch_tui.sources.completions.layouts import Stored
from rlwatch_tui.sources.completions.reader import Completions, RunClues
from rlwatch_tui.text.excerpts import prompt_excerpt

# Two ties in a row are common by chance.
_ALWAYS_FROM = 3
_TREND_FROM, _TREND_ERRORS = 4, 2.5
_LONE, _MIXED, _TIED = range(3)
# A prompt's running sums. Ties are counted at its own lowest and highest tied reward, so that
# nothing needs counting again when a later step moves the run's floor or ceiling.
_FIELDS = 14
(_SEEN, _GROUPS, _TIES, _LOW, _AT_LOW, _HIGH, _AT_HIGH, _FIRST, _LAST) = range(9)
(_X, _XX, _Y, _XY, _YY) = range(9, _FIELDS)
_UNSEEN = array("d", [0, 0, 0, math.inf, 0, -math.inf, 0, *[0] * 7]).tobytes()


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
        return self.tied == self.groups >= _ALWAYS_FROM


class Excerpts:
    """Texts by number, packed: as separate strings they would take three times the memory."""

    def __init__(self) -> None:
        self._bytes, self._ends = bytearray(), array("q", [0])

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
    # Each prompt's sums, which are replaced and never changed, so that tables can share them.
    sums: Sequence[bytes]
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
    why_none: str

    def row(self, rank: int) -> PromptRow:
        number = self.order[rank]
        sums = array("d", self.sums[number])
        at_floor = sums[_AT_LOW] * (sums[_LOW] <= self.floor + TIE)
        at_ceiling = sums[_AT_HIGH] * (sums[_HIGH] >= self.ceiling - TIE > self.floor)
        seen, groups, tied = map(int, sums[:_LOW])
        return PromptRow(
            *(self.keys[number], self.excerpts[number], seen, groups, tied),
            *(int(at_floor), int(at_ceiling), sums[_Y] / seen, *_trend(sums)),
            *(int(sums[_FIRST]), int(sums[_LAST])),
        )


class _Step(NamedTuple):
    """What is kept of one step: three numbers a group."""

    stored: Stored
    prompts: "array[int]"
    means: "array[float]"
    kinds: bytes
    lowest: float
    highest: float
    # Hashes of its prompts in order, and of its completions.
    asked: int
    answered: int
    problem: str | None


class PromptIndex:
    """Each file is read once, and again only if it changes. Any thread may call."""

    def __init__(self, clues: RunClues) -> None:
        self._reader, self._lock = Completions(clues), threading.Lock()
        self._steps: dict[int, _Step] = {}
        self._numbers: dict[int, int] = {}
        self._keys, self._excerpts = array("q"), Excerpts()
        self._names: tuple[str, ...] = ()
        self._start_counting()
        self.table: PromptTable | None = None

    def _start_counting(self) -> None:
        self._counted: list[tuple[int, _Step]] = []
        self._sums, self._waste = list[bytes](), array("d")
        self._ties_at = Counter[float]()
        self._groups = self._always_tied = 0

    def update(
        self, clues: RunClues, go_on: Callable[[float], bool] = lambda _: True
    ) -> PromptTable | None:
        """`go_on` is told the share done. If it says no, a later call takes up the rest."""
        with self._lock:
            reader = self._reader
            if clues.scoring != reader.clues.scoring:
                self._steps = {}
            reader.look(clues)
            self._steps = {n: s for n, s in self._steps.items() if reader.stored.get(n) == s.stored}
            new = [step for step in reader.steps if step not in self._steps]
            for done, step in enumerate(new):
                if not go_on(done / len(new)):
                    return None
                self._steps[step] = self._condensed(reader.read(step), reader.stored[step])
            self.table = self._count()
            return self.table

    def steps_of(self, key: int) -> tuple[int, ...]:
        number, counted = self._numbers.get(key), self._counted
        return tuple(step for step, kept in counted if number in kept.prompts)

    def in_full(self, table: PromptTable) -> Iterator[tuple[str, PromptRow]]:
        """Each prompt's whole text, read again from its file, in the order first seen."""
        ranks = {table.keys[number]: rank for rank, number in enumerate(table.order)}
        for step, kept in self._counted:
            if any(self._keys[number] in ranks for number in kept.prompts):
                for group in self._reader.read(step).groups:
                    if (rank := ranks.pop(prompt_key(group.prompt), None)) is not None:
                        yield group.prompt, table.row(rank)

    def _condensed(self, batch: Batch, stored: Stored) -> _Step:
        groups = [(group, mean) for group in batch.groups if (mean := group.mean) is not None]
        each = [one for group, _ in groups for one in group.completions]
        totals = [one.total for one in each if one.total is not None]
        prompts = array("i", (self._number(group.prompt) for group, _ in groups))
        self._names = batch.reward_names or self._names
        unscored = f"{stored.path}: it holds no rewards" if batch.groups and not groups else None
        return _Step(
            stored,
            prompts,
            array("d", (mean for _, mean in groups)),
            bytes(_LONE if len(g.completions) < 2 else _MIXED + g.tied for g, _ in groups),
            min(totals, default=math.inf),
            max(totals, default=-math.inf),
            hash(prompts.tobytes()),
            hash(tuple(one.text for one in each)),
            batch.problem or unscored,
        )

    def _number(self, prompt: str) -> int:
        key = prompt_key(prompt)
        if key not in self._numbers:
            self._numbers[key] = len(self._keys)
            self._keys.append(key)
            self._excerpts.append(prompt_excerpt(prompt))
        return self._numbers[key]

    def _sorted_batches(self) -> tuple[list[tuple[int, _Step]], list[tuple[int, _Step]]]:
        """The training batches and the evaluations."""
        clues, batches = self._reader.clues, list[tuple[int, _Step]]()
        for step, kept in sorted(self._steps.items(), key=lambda item: item[0]):
            last = batches[-1][1] if batches else None
            # A batch that serves several updates is logged with each of them.
            is_repeat = last and (last.asked, last.answered) == (kept.asked, kept.answered)
            if kept.prompts and not (is_repeat and not kept.stored.is_held_out):
                batches.append((step, kept))
        asked = Counter(kept.asked for _, kept in batches)
        training, evaluations = [], []
        for step, kept in batches:
            # With no log to say, an evaluation shows by asking the same again in the same order.
            recurs = kept.stored.is_overwritten and asked[kept.asked] > 1 < len(kept.prompts)
            if clues.is_evaluation(step, kept.stored) or (recurs and not clues.reward):
                evaluations.append((step, kept))
            else:
                training.append((step, kept))
        return training, evaluations

    def _count(self) -> PromptTable:
        training, evaluations = self._sorted_batches()
        wanted = training or evaluations
        if wanted[: len(self._counted)] != self._counted:
            self._start_counting()
        missing = len(self._keys) - len(self._waste)
        self._sums.extend([_UNSEEN] * missing)
        self._waste.extend([-1.0] * missing)
        for step, kept in wanted[len(self._counted) :]:
            for group in zip(kept.prompts, kept.means, kept.kinds, strict=True):
                self._add(step, *group)
        self._counted = wanted
        floor = min((kept.lowest for _, kept in wanted), default=0.0)
        ceiling = max((kept.highest for _, kept in wanted), default=0.0)
        waste, ties, scoring = self._waste, self._ties_at.items(), self._reader.clues.scoring
        order = array("i", sorted(range(len(waste)), key=waste.__getitem__, reverse=True))
        are_named = scoring.weights or scoring.functions.intersection(self._names)
        damaged = (kept.problem for _, kept in sorted(self._steps.items()) if kept.problem)
        return PromptTable(
            *(order[: len(order) - waste.count(-1)], self._keys, self._excerpts, self._sums[:]),
            *(floor, ceiling, self._groups, self._ties_at.total()),
            tied_at_floor=sum(n for level, n in ties if level <= floor + TIE),
            tied_at_ceiling=sum(n for level, n in ties if level >= ceiling - TIE > floor),
            always_tied=self._always_tied,
            steps=len(wanted),
            evaluations_left_out=len(evaluations) if training else 0,
            is_of_evaluations=bool(evaluations) and not training,
            assumed_rewards=() if are_named or len(self._names) < 2 else self._names,
            problems=(*self._reader.problems, *damaged),
            why_none="" if self._steps else self._reader.why_none,
        )

    def _add(self, step: int, number: int, mean: float, kind: int) -> None:
        sums = array("d", self._sums[number])
        sums[_FIRST], sums[_LAST] = sums[_FIRST] if sums[_SEEN] else step, step
        x = step - sums[_FIRST]
        for field, amount in enumerate((x, x * x, mean, x * mean, mean * mean), _X):
            sums[field] += amount
        sums[_SEEN] += 1
        sums[_GROUPS] += kind != _LONE
        self._groups += kind != _LONE
        if kind == _TIED:
            self._ties_at[mean] += 1
            sums[_TIES] += 1
            for level, times, beyond in ((_LOW, _AT_LOW, -1), (_HIGH, _AT_HIGH, 1)):
                if (mean - sums[level]) * beyond > TIE:
                    sums[level], sums[times] = mean, 0
                sums[times] += abs(mean - sums[level]) <= TIE
        self._sums[number] = sums.tobytes()
        is_always = sums[_TIES] == sums[_GROUPS] >= _ALWAYS_FROM
        self._always_tied += is_always - (self._waste[number] >= 1)
        # The share tied, pulled down where it rests on few groups.
        self._waste[number] = is_always + sums[_TIES] / (sums[_GROUPS] + 2)


def _trend(sums: Sequence[float]) -> tuple[float | None, bool]:
    seen = sums[_SEEN]
    xx, yy = sums[_XX] - sums[_X] ** 2 / seen, sums[_YY] - sums[_Y] ** 2 / seen
    if seen < _TREND_FROM or xx <= 0:
        return None, False
    slope = (sums[_XY] - sums[_X] * sums[_Y] / seen) / xx
    error = math.sqrt(max(yy - slope * slope * xx, 0) / (seen - 2) / xx)
    change = slope * (sums[_LAST] - sums[_FIRST])
    return (change, abs(slope) > _TREND_ERRORS * error) if abs(change) > TIE else (0.0, False)
