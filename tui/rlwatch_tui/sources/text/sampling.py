"""Which steps and completions are read. The same files always give the same sample."""

import zlib
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from rlwatch_tui.sources.completions.batch import Batch
from rlwatch_tui.sources.text.phrases import tokenized
from rlwatch_tui.text.secrets import masked

Item = TypeVar("Item")

# Reading a step costs as much as this many characters, and each completion as much as this many.
_STEP_COST = 200_000
_COMPLETION_COST = 2000
# The gap between the steps that are checked for faults doubles each time that so much has been
# read, but not before so many steps have.
_COST_PER_DOUBLING = 50_000_000
_MIN_STEPS_PER_DOUBLING = 20
# This much more is read before the first gap, so that most runs have none.
_HEAD_START = 100_000_000
# After a step that looks broken, this many are checked without a gap.
_FOLLOW_UP_STEPS = 4

# Phrases are counted in at most about so much text, from so many steps.
_MAX_CHARACTERS = 3_000_000
_MAX_COMPLETIONS = 6000
_MIN_STEPS = 48
_MAX_STEPS = 384
# So many of the first steps and of the latest are always among them.
_EDGE_STEPS = 4
_MIN_COMPLETIONS_A_STEP = 8
_MIN_GROUP_SIZE = 4
_MIN_GROUPS_A_STEP = 8
# Of a longer completion or prompt, the two ends are kept.
_MAX_TEXT_LENGTH = 24_000
_MAX_PROMPT_LENGTH = 6000


class Schedule:
    """Says which step to check for faults next.

    It looks only at the steps before, so a run that is watched is checked at the same steps as one
    that is read afterwards.
    """

    def __init__(self) -> None:
        self.index = 0
        self._gap = 1
        self._cost = -_HEAD_START
        self._steps = 0
        self._broken_streak = 0

    def advance(self, completions: int, characters: int, looks_broken: bool) -> None:
        self._cost += _STEP_COST + _COMPLETION_COST * completions + characters
        self._steps += 1
        if self._cost >= _COST_PER_DOUBLING and self._steps >= _MIN_STEPS_PER_DOUBLING:
            self._gap *= 2
            self._cost = 0
            self._steps = 0
        self._broken_streak = self._broken_streak + 1 if looks_broken else 0
        self.index += 1 if 0 < self._broken_streak <= _FOLLOW_UP_STEPS else self._gap


class Sampled(NamedTuple):
    text: str
    tokens: str
    reward: float | None


class SampledGroup(NamedTuple):
    prompt: str
    # In lower case.
    prompt_tokens: str
    completions: tuple[Sampled, ...]


class SampledStep(NamedTuple):
    step: int
    groups: tuple[SampledGroup, ...]


class Quota(NamedTuple):
    """How much of one step is kept."""

    completions: int
    characters: int


def evenly(items: Sequence[Item], most: int) -> Sequence[Item]:
    if len(items) <= most:
        return items
    return [items[index * len(items) // most] for index in range(most)]


def steps_for_phrases(steps: Sequence[int], batch_size: int) -> tuple[list[int], Quota]:
    """Gaps and quotas change by powers of two, so a growing run seldom has a step read twice."""
    most = min(max(_MAX_COMPLETIONS // max(batch_size, 1), _MIN_STEPS), _MAX_STEPS)
    gap = _power_of_two(len(steps) / most)
    chosen = sorted({*steps[:_EDGE_STEPS], *steps[::gap], *steps[-_EDGE_STEPS:]})
    shares = min(_power_of_two(max(len(steps), 2 * _EDGE_STEPS)), most)
    return chosen, Quota(_MAX_COMPLETIONS // shares, _MAX_CHARACTERS // shares)


def sample_step(batch: Batch, quota: Quota) -> SampledStep:
    """Groups are chosen by a hash of the prompt, so evaluations keep to the same prompts."""
    lengths = [len(each.text) for group in batch.groups for each in group.completions]
    mean_length = min(sum(lengths) // max(len(lengths), 1) + 1, _MAX_TEXT_LENGTH)
    room = max(min(quota.completions, quota.characters // mean_length), _MIN_COMPLETIONS_A_STEP)
    group_size = max(room // min(len(batch.groups) or 1, _MIN_GROUPS_A_STEP), _MIN_GROUP_SIZE)
    groups = []
    for group in sorted(batch.groups, key=lambda group: _hash(group.prompt)):
        if room <= 0:
            break
        completions = []
        for completion in evenly(group.completions, group_size):
            text = masked(_ends(completion.model_text, _MAX_TEXT_LENGTH), is_prose=True)
            completions.append(Sampled(text, tokenized(text), completion.total))
        prompt = _ends(group.prompt, _MAX_PROMPT_LENGTH)
        groups.append(SampledGroup(prompt, tokenized(prompt.lower()), tuple(completions)))
        room -= len(completions)
    return SampledStep(batch.step, tuple(groups))


def _power_of_two(least: float) -> int:
    power = 1
    while power < least:
        power *= 2
    return power


def _hash(prompt: str) -> int:
    return zlib.crc32(prompt.encode(errors="replace"))


def _ends(text: str, most: int) -> str:
    """The cuts fall between words, so that a secret token is kept whole or not at all."""
    if len(text) <= most:
        return text
    head = text[: most // 2]
    tail = text[-most // 2 :]
    return f"{head.rpartition(' ')[0] or head}\n{tail.partition(' ')[2] or tail}"
