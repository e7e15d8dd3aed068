"""The reward of a run whose logs give none, worked out from its completions."""

from collections.abc import Mapping
from pathlib import Path
from statistics import fmean, stdev

from rlwatch_tui.sources.completions.batch import Batch, scoring_of
from rlwatch_tui.sources.completions.reader import Completions, RunClues
from rlwatch_tui.sources.completions.stored import Stored
from rlwatch_tui.sources.formats.format import ROLLOUTS
from rlwatch_tui.sources.problem import Problem
from rlwatch_tui.sources.source import Progress, Source
from rlwatch_tui.trainers.keys import evaluation_key

_REWARD_KEY = "rollout/reward"
_SPREAD_KEY = "rollout/reward_std"
_TIED_KEY = "rollout/tied_share"


class RolloutRewards(Source):
    format = ROLLOUTS

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        # The run's, which say how the rewards add up.
        self.settings: Mapping[str, object] = {}
        self._completions = Completions(RunClues(path))
        # What each step's row was worked out from, and why some could not be.
        self._read: dict[int, Stored] = {}
        self._problems: dict[int, str] = {}
        # The first step that asked each list of prompts, by its hash.
        self._first_asked: dict[int, int] = {}

    @staticmethod
    def recognises(head: bytes) -> bool:
        return False

    @property
    def is_confirmed(self) -> bool:
        """A step's rollouts may be partial, or an evaluation's, so they stop no job."""
        return False

    def poll(self, progress: Progress) -> bool:
        completions = self._completions
        completions.look(RunClues(self.path, (), self.settings, scoring_of(self.settings)))
        stored = completions.stored
        changed = [
            step for step in {*stored, *self._read} if stored.get(step) != self._read.get(step)
        ]
        if changed:
            self._read_from(min(changed), progress)
        why = next(iter(self._problems.values()), completions.why_unreadable)
        cause = " ".join(why.split()) if why else None
        self.problem = Problem(self.path, cause, minor=bool(self.store)) if cause else None
        return bool(changed)

    def _read_from(self, first_step: int, progress: Progress) -> None:
        completions = self._completions
        self.store.revise(first_step, {})
        self._read = {step: each for step, each in self._read.items() if step < first_step}
        self._problems = {step: why for step, why in self._problems.items() if step < first_step}
        steps = [step for step in completions.steps if step >= first_step]
        for index, step in enumerate(steps):
            progress(index / len(steps))
            batch = completions.read(step)
            stored = self._read[step] = completions.stored[step]
            if stored.is_overwritten and self._recurs(batch):
                batch = batch._replace(is_evaluation=True)
            if batch.problem:
                self._problems[step] = batch.problem
            elif row := _row_of(batch):
                self.store.add(step, row)
                self.written_at = stored.modified or stored.path.stat().st_mtime

    def _recurs(self, batch: Batch) -> bool:
        """With no log to say, an evaluation shows by having the same prompts in the same order."""
        prompts = tuple(group.prompt for group in batch.groups)
        first_step = self._first_asked.setdefault(hash(prompts), batch.step)
        return len(prompts) > 1 and first_step < batch.step


def _row_of(batch: Batch) -> dict[str, float]:
    by_group = [
        [each.total for each in group.completions if each.total is not None]
        for group in batch.groups
    ]
    rewards = [reward for group in by_group for reward in group]
    if not rewards:
        return {}
    if batch.is_evaluation:
        return {evaluation_key("reward"): fmean(rewards)}
    row = {_REWARD_KEY: fmean(rewards)}
    if spreads := [stdev(group) for group in by_group if len(group) > 1]:
        row[_SPREAD_KEY] = fmean(spreads)
        row[_TIED_KEY] = min(sum(group.tied for group in batch.groups) / len(spreads), 1)
    return row
