"""What the completions screen lists: one step, or one prompt through the run. And its search."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from rlwatch_tui.sources.completions.batch import Batch, Completion, Group, prompt_key
from rlwatch_tui.sources.completions.reader import Completions, nearest_step
from rlwatch_tui.text.formatting import plain
from rlwatch_tui.text.matcher import Matcher

# How many of one prompt's steps are listed at a time.
_STEPS_OF_A_PROMPT = 20


class Item(NamedTuple):
    """A line of the list. A group's own line has no completion."""

    batch: Batch
    group: Group
    completion: Completion | None

    @property
    def own_text(self) -> str:
        return self.completion.text if self.completion else self.group.prompt


class Selection(NamedTuple):
    """The completions that are listed at one time."""

    # Every step that can be gone to.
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
        self.reader = reader
        self._prompt = prompt
        self._steps_of = steps_of
        # What was last listed, and all that it was made from.
        self._batches: tuple[Batch, ...] = ()
        self._items: tuple[Item, ...] = ()
        self._inputs: object = None

    def at(self, wanted: int | None) -> Selection:
        """From the step nearest to the one wanted; None is the latest."""
        steps = self._steps()
        problems = self.reader.problems
        if not steps:
            return Selection(problems=(*map(plain, problems), *self.reader.why_none.splitlines()))
        first = bisect_left(steps, nearest_step(steps, wanted))
        step_count = 1 if self._prompt is None else _STEPS_OF_A_PROMPT
        self._list(steps[first : first + step_count])
        damaged = [batch.problem for batch in self._batches if batch.problem]
        return Selection(
            steps, self._batches, self._items, tuple(map(plain, (*damaged, *problems)))
        )

    def search(
        self,
        matcher: Matcher,
        start: Selection,
        row: int,
        direction: int,
        go_on: Callable[[int], bool],
    ) -> tuple[Selection, int] | None:
        """The next match from a row of the list, round the run once. `go_on` is told each step."""
        steps = self._steps()
        if direction > 0:
            rows = range(row + 1, len(start.items))
            turn = bisect_right(steps, start.batches[-1].step)
        else:
            rows = range(row - 1, -1, -1)
            turn = bisect_left(steps, start.batches[0].step)
        if hits := _hits(matcher, [start.items[index] for index in rows]):
            return start, rows[hits[0]]
        for step in (*steps[turn:], *steps[:turn])[::direction]:
            if not go_on(step):
                break
            if hits := _hits(matcher, _items(self._batch(step))):
                return self.at(step), hits[::direction][0]
        return None

    def _list(self, steps: Sequence[int]) -> None:
        stored = self.reader.stored
        clues = self.reader.clues
        files = [(stored[step], clues.is_evaluation(step, stored[step])) for step in steps]
        # Each new row of the run asks again, and mostly nothing here has changed.
        if (clues.scoring, files) != self._inputs:
            self._batches = tuple(map(self._batch, steps))
            self._items = tuple(item for batch in self._batches for item in _items(batch))
            self._inputs = (clues.scoring, files)

    def _steps(self) -> tuple[int, ...]:
        if self._prompt is None:
            return self.reader.steps
        return tuple(step for step in self._steps_of(self._prompt) if step in self.reader.stored)

    def _batch(self, step: int) -> Batch:
        batch = self.reader.read(step)
        if self._prompt is None:
            return batch
        groups = (group for group in batch.groups if prompt_key(group.prompt) == self._prompt)
        return batch._replace(groups=tuple(groups))


def _hits(matcher: Matcher, items: Iterable[Item]) -> list[int]:
    found = matcher.hits([item.own_text for item in items])
    return [index for index, is_hit in enumerate(found) if is_hit]


def _items(batch: Batch) -> Iterator[Item]:
    for group in batch.groups:
        yield Item(batch, group, None)
        for completion in group.completions:
            yield Item(batch, group, completion)
