"""Each prompt's early reward beside its late one, in training and in evaluations."""

from collections.abc import Callable, Iterable, Sequence
from enum import Enum
from statistics import fmean
from typing import NamedTuple

from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.sources.completions.batch import TIE, Batch, Completion, Group, prompt_key
from rlwatch_tui.sources.completions.reader import Completions, RunClues
from rlwatch_tui.sources.completions.stored import Stored
from rlwatch_tui.text.excerpts import prompt_excerpt
from rlwatch_tui.text.formatting import count, plain


class Outcome(Enum):
    """In the order of the list."""

    LOST = "lost"
    GAINED = "gained"
    SAME = "same"
    UNSCORED = "unscored"


class Sighting(NamedTuple):
    step: int
    # The mean over the prompt's completions at that step.
    score: float | None


class Pair(NamedTuple):
    key: int
    excerpt: str
    early: Sighting
    late: Sighting

    @property
    def change(self) -> float | None:
        if self.early.score is None or self.late.score is None:
            return None
        return self.late.score - self.early.score

    @property
    def outcome(self) -> Outcome:
        if self.change is None:
            return Outcome.UNSCORED
        if abs(self.change) <= TIE:
            return Outcome.SAME
        return Outcome.GAINED if self.change > 0 else Outcome.LOST


class Pairs(NamedTuple):
    is_of_evaluations: bool
    # Those that were lost come first, and then the largest changes.
    pairs: tuple[Pair, ...]
    score_name: str
    # The steps of all the evaluations, and of the two that are compared.
    evaluation_steps: tuple[int, ...]
    compared_steps: tuple[int, ...]
    has_training: bool
    problems: tuple[str, ...]
    why_none: str

    @property
    def tally(self) -> str:
        outcomes = [pair.outcome for pair in self.pairs]
        return ", ".join(
            f"{outcomes.count(each):,} {each.value}"
            for each in (Outcome.GAINED, Outcome.LOST, Outcome.SAME, Outcome.UNSCORED)
            if each in outcomes or each is not Outcome.UNSCORED
        )

    @property
    def title(self) -> str:
        if self.is_of_evaluations:
            return "evaluations at steps {:,} and {:,}".format(*self.compared_steps)
        return f"{count(len(self.pairs), 'prompt')}, first and last seen"


class Side(NamedTuple):
    """The completion of a group whose reward is in the middle."""

    batch: Batch
    group: Group
    completion: Completion


def held_out_score_name(run: Snapshot) -> str:
    """The reward function that the run's held-out score is taken from, if it is from one."""
    overall = run.evaluation.overall
    for metric in run.metrics:
        if overall and metric.part and metric.evaluation_key == overall.key:
            return metric.part
    return ""


class _Scan:
    """The first and the last sighting of each prompt in some steps. New steps are added to it."""

    def __init__(self, reader: Completions) -> None:
        self.reader = reader
        self._start_over(None)

    def _start_over(self, scoring: object) -> None:
        self.by_key: dict[int, Pair] = {}
        self.problems: list[str] = []
        self.score_name = "reward"
        self._scoring = scoring
        self._read: list[tuple[int, Stored]] = []
        self._last_texts_hash = 0

    def update(self, steps: Sequence[int], score_name: str, go_on: Callable[[float], bool]) -> None:
        files = [(step, self.reader.stored[step]) for step in steps]
        scoring = (self.reader.clues.scoring, score_name)
        if scoring != self._scoring or files[: len(self._read)] != self._read:
            self._start_over(scoring)
        for step, stored in files[len(self._read) :]:
            if not go_on(len(self._read) / len(files)):
                return
            self._add(self.reader.read(step), score_name)
            self._read.append((step, stored))

    def _add(self, batch: Batch, score_name: str) -> None:
        if batch.problem:
            self.problems.append(batch.problem)
        texts_hash = hash(tuple(each.text for group in batch.groups for each in group.completions))
        # A training batch that serves several updates is logged with each.
        if texts_hash == self._last_texts_hash and not batch.is_evaluation:
            return
        self._last_texts_hash = texts_hash
        if score_name in batch.reward_names:
            self.score_name = score_name
        by_prompt: dict[str, list[Completion]] = {}
        for group in batch.groups:
            by_prompt.setdefault(group.prompt, []).extend(group.completions)
        for prompt, completions in by_prompt.items():
            key = prompt_key(prompt)
            seen = Sighting(batch.step, _mean_score(batch, completions, score_name))
            pair = self.by_key.get(key) or Pair(key, prompt_excerpt(prompt), seen, seen)
            self.by_key[key] = pair._replace(late=seen)


def _mean_score(batch: Batch, completions: Iterable[Completion], score_name: str) -> float | None:
    if score_name in batch.reward_names:
        column = batch.reward_names.index(score_name)
        scores = [each.rewards[column] for each in completions]
    else:
        scores = [each.total for each in completions]
    known = [score for score in scores if score is not None]
    return fmean(known) if known else None


class PairFinder:
    """For one thread at a time."""

    def __init__(self, clues: RunClues) -> None:
        self._training = _Scan(Completions(clues))
        self._evaluations = _Scan(Completions(clues, prefers_held_out=True))

    def look(self, clues: RunClues) -> None:
        self._training.reader.look(clues)
        self._evaluations.reader.look(clues)

    def in_training(self, go_on: Callable[[float], bool]) -> Pairs:
        self._training.update(self._steps(of_evaluations=False), "", go_on)
        return self._pairs(False, (), "No prompt comes up in two training steps.")

    def in_evaluations(self, early_step: int | None, score_name: str) -> Pairs:
        """The latest evaluation, against that of a step or else the first."""
        steps = self._steps(of_evaluations=True)
        compared: tuple[int, ...] = ()
        why_none = "Fewer than two evaluations have logged their completions."
        if len(steps) > 1:
            compared = (early_step if early_step in steps[:-1] else steps[0], steps[-1])
            why_none = "The evaluations at steps {:,} and {:,} share no prompt.".format(*compared)
        self._evaluations.update(compared, score_name, lambda _: True)
        return self._pairs(True, compared, why_none)

    def sides(self, pair: Pair, of_evaluations: bool) -> list[Side | None]:
        """The early one and the late one. None if its file no longer holds the prompt."""
        reader = self._scan(of_evaluations).reader
        return [_side(reader, each.step, pair.key) for each in (pair.early, pair.late)]

    def _scan(self, of_evaluations: bool) -> _Scan:
        return self._evaluations if of_evaluations else self._training

    def _steps(self, of_evaluations: bool) -> tuple[int, ...]:
        reader = self._scan(of_evaluations).reader
        return tuple(
            step
            for step in reader.steps
            if reader.clues.is_evaluation(step, reader.stored[step]) == of_evaluations
        )

    def _pairs(self, of_evaluations: bool, compared: tuple[int, ...], why_none: str) -> Pairs:
        scan = self._scan(of_evaluations)
        pairs = [pair for pair in scan.by_key.values() if pair.early.step != pair.late.step]
        order = list(Outcome)
        pairs.sort(key=lambda pair: (order.index(pair.outcome), -abs(pair.change or 0)))
        return Pairs(
            is_of_evaluations=of_evaluations,
            pairs=tuple(pairs),
            score_name=plain(scan.score_name),
            evaluation_steps=self._steps(of_evaluations=True),
            compared_steps=compared,
            has_training=bool(self._steps(of_evaluations=False)),
            problems=tuple(map(plain, (*scan.reader.problems, *scan.problems))),
            why_none=why_none if scan.reader.steps else scan.reader.why_none,
        )


def _side(reader: Completions, step: int, key: int) -> Side | None:
    if step not in reader.stored:
        return None
    batch = reader.read(step)
    for group in batch.groups:
        if prompt_key(group.prompt) == key:
            ranked = sorted(group.completions, key=lambda each: each.total or 0)
            return Side(batch, group, ranked[len(ranked) // 2])
    return None
