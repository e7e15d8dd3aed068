"""What the completions screen lists: one step, or one prompt through the run. And its search."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from rlwatch_tui.sources.completions.batch import Batch, Completion, Group, prompt_key
from rlwatch_tui.sources.completions.reader import Completions, nearest_step
from rlwatch_tui.text.formatting import plain

# How many of one prompt's steps are listed at a time.
_STEPS_OF_A_PROMPT = 20


class Item(NamedTuple):
    """A line of the list. A group's own line has no completion."""

    batch: Batch
    group: Group
    completion: Completion | None

    def holds(self, text: str) -> bool:
        return (
            text.lower() in (self.completion.text if self.completion else self.group.prompt).lower()
        )


class Excerpt(NamedTuple):
    # Every step that can be gone to, and the batches listed.
    steps: tuple[int, ...] = ()
    batches: tuple[Batch, ...] = ()
    items: tuple[Item, ...] = ()
    problems: tuple[str, ...] = ()

    @property
    def step(self) -> int | None:
        return self.batches[0].step if self.batches else None


class Browser:
    """`prompt` narrows it to one prompt, and `steps_of` gives the steps that have it."""

    def __init__(
        self, reader: Completions, prompt: int | None, steps_of: Callable[[int], Sequence[int]]
    ) -> None:
        self.reader, self._prompt, self._steps_of = reader, prompt, steps_of
        self._listed: tuple[object, tuple[Batch, ...], tuple[Item, ...]] = (None, (), ())

    def _steps(self) -> tuple[int, ...]:
        if self._prompt is None:
            return self.reader.steps
        return tuple(step for step in self._steps_of(self._prompt) if step in self.reader.stored)

    def _batch(self, step: int) -> Batch:
        batch = self.reader.read(step)
        if self._prompt is None:
            return batch
        return batch._replace(
            groups=tuple(each for each in batch.groups if prompt_key(each.prompt) == self._prompt)
        )

    def at(self, wanted: int | None) -> Excerpt:
        steps, problems = self._steps(), self.reader.problems
        if not steps:
            return Excerpt(problems=(*map(plain, problems), *self.reader.why_none.splitlines()))
        first = bisect_left(steps, nearest_step(steps, wanted))
        most = 1 if self._prompt is None else _STEPS_OF_A_PROMPT
        listed, stored, clues = steps[first : first + most], self.reader.stored, self.reader.clues
        # Each new row of the run asks again, and mostly nothing here has changed.
        version = clues.scoring, [(stored[n], clues.is_evaluation(n, stored[n])) for n in listed]
        if version != self._listed[0]:
            batches = tuple(map(self._batch, listed))
            self._listed = version, batches, tuple(item for b in batches for item in _items(b))
        _, batches, items = self._listed
        damaged = (batch.problem for batch in batches if batch.problem)
        return Excerpt(steps, batches, items, tuple(map(plain, (*damaged, *problems))))

    def search(
        self, text: str, start: Excerpt, row: int, direction: int, go_on: Callable[[int], bool]
    ) -> tuple[Excerpt, int] | None:
        """The next match from a row of the list, round the run once. `go_on` is told each step."""
        rows = range(row + direction, len(start.items) if direction > 0 else -1, direction)
        if (found := next((i for i in rows if start.items[i].holds(text)), None)) is not None:
            return start, found
        steps, edge = self._steps(), start.batches[-1 if direction > 0 else 0].step
        turn = bisect_left(steps, edge + (direction > 0))
        for step in (*steps[turn:], *steps[:turn])[::direction]:
            if not go_on(step):
                break
            hits = [i for i, item in enumerate(_items(self._batch(step))) if item.holds(text)]
            if hits:
                return self.at(step), hits[::direction][0]
        return None


def _items(batch: Batch) -> Iterator[Item]:
    return (
        Item(batch, group, each) for group in batch.groups for each in (None, *group.completions)
    )
