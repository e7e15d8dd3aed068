"""The steps of rows that only the last bar dates, as in a terminal's scrollback or W&B's log."""

from array import array
from bisect import bisect_right
from typing import NamedTuple

from rlwatch_tui.sources.formats.console.bars import Bar
from rlwatch_tui.sources.formats.console.sequence import Sequence

# How far the steps a row that the epochs imply may be from a whole number.
_TOLERANCE = 0.25


class Renumbering(NamedTuple):
    old_steps: "array[int]"
    new_last: int
    every: int

    def step(self, old: int) -> int:
        rows_back = len(self.old_steps) - bisect_right(self.old_steps, old)
        # With `logging_first_step`, the first row is of step 1.
        return max(self.new_last - rows_back * self.every, min(old, 1))


def count_back(
    rows: Sequence, steps: "array[int]", bar: Bar, every: int | None
) -> Renumbering | None:
    """None if the bar cannot be that of these rows."""
    done, count = bar.last.done, rows.order.count
    if done < count or not rows.estimated or (rows.bar and rows.bar.last.total != bar.last.total):
        return None
    old_every = rows.cadence.logging_steps or 1
    every = every or _interval(rows, done, old_every, saw_start=rows.bar is not None)
    if every is None or (count - 1) * every > done:
        return None
    last = done // every * every
    # The bar moves just before the row of its step is printed.
    last = count * every if rows.bar and 0 < last - count * every <= every else last
    return Renumbering(steps, last, every)


def _interval(rows: Sequence, done: int, old_every: int, saw_start: bool) -> int | None:
    """The steps a row, from how many rows would have been printed since epoch 0."""
    a_step, last = rows.epochs.a_step, rows.epochs.last
    if saw_start or not (a_step and last):
        return done // rows.order.count or 1 if saw_start or rows.summed_up else None
    every = done / (last[1] / (a_step * old_every))
    whole = max(round(every), 1)
    return whole if abs(every - whole) <= _TOLERANCE * whole else None
