"""The rows of `export --completions`: one for each completion."""

import math
import re
from collections.abc import Iterator
from functools import lru_cache

from rlwatch_tui.sources.completions.batch import Batch, Completion
from rlwatch_tui.sources.completions.reader import Completions, RunClues
from rlwatch_tui.text.excerpts import masked_value
from rlwatch_tui.text.secrets import masked, masked_names

FIRST_COLUMNS = ("step", "group", "prompt", "completion", "reward", "advantage", "is_evaluation")
# `run` is the column that names the run, where there are several.
_TAKEN = ("run", *FIRST_COLUMNS)


class CompletionRows:
    """The files are read twice, since the heading of a CSV needs every column before any row."""

    def __init__(self, clues: RunClues) -> None:
        self._reader = Completions(clues)
        self._reader.look(clues)
        self.why_none = "" if self._reader.steps else self._reader.why_none
        self.problems = list(self._reader.problems)
        self.has_rows = False
        columns: dict[str, object] = {}
        for batch in self._batches():
            if batch.problem:
                self.problems.append(batch.problem)
            for group in batch.groups:
                self.has_rows = True
                for completion in group.completions:
                    columns.update(_others(batch, completion))
        self.other_columns = tuple(columns)

    def rows(
        self, wanted: re.Pattern[str] | None, first: float = 0, last: float = math.inf
    ) -> Iterator[dict[str, object]]:
        """`wanted` is looked for in the completion. Tokens are masked."""
        for step in self._reader.steps:
            if first <= step <= last:
                yield from _rows_of(self._reader.read(step), wanted)

    def _batches(self) -> Iterator[Batch]:
        return map(self._reader.read, self._reader.steps)


def _rows_of(batch: Batch, wanted: re.Pattern[str] | None) -> Iterator[dict[str, object]]:
    for number, group in enumerate(batch.groups):
        completions = [each for each in group.completions if not wanted or wanted.search(each.text)]
        if not completions:
            continue
        prompt = masked(group.prompt, is_prose=True)
        for completion in completions:
            row: dict[str, object] = {
                "step": batch.step,
                "group": number,
                "prompt": prompt,
                "completion": masked(completion.text, is_prose=True),
                "reward": completion.total,
                "advantage": completion.advantage,
                "is_evaluation": batch.is_evaluation,
            }
            for name, value in _others(batch, completion).items():
                row[name] = masked_value(name, value) if isinstance(value, str) else value
            yield row


def _others(batch: Batch, completion: Completion) -> dict[str, object]:
    """Each reward function's value and the other fields, by the name of their column."""
    values: dict[str, object] = dict(zip(batch.reward_names, completion.rewards, strict=True))
    values.update(completion.fields)
    if values.get("reward") == completion.total:
        values.pop("reward", None)
    return dict(zip(_column_names(tuple(values)), values.values(), strict=True))


@lru_cache(maxsize=64)
def _column_names(names: tuple[str, ...]) -> tuple[str, ...]:
    shown = masked_names(names).values()
    return tuple(f"logged_{name}" if name in _TAKEN else name for name in shown)
