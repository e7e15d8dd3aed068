"""Replacing estimated steps by counting back from the bar that ends the log.

A terminal's scrollback and W&B's copy of a console hold a bar only as it was last drawn, so there
are no marks to give each row its step.
"""

from array import array
from bisect import bisect_right

from rlwatch_tui.sources.formats.console.bars import Bar
from rlwatch_tui.sources.formats.console.stream import RowStream
from rlwatch_tui.store.series import EMPTY
from rlwatch_tui.store.store import Store

# How far from a whole number the logging interval that the epochs imply may be, as a share of it.
_TOLERANCE = 0.25


def renumber_from_bar(store: Store, stream: RowStream, bar: Bar, logging_steps: int | None) -> bool:
    """Move the stream's stored rows to their true steps. False if the bar cannot be theirs."""
    done = bar.last.done
    rows = stream.order.count
    if done < rows or not stream.has_estimates:
        return False
    if stream.bar and stream.bar.last.total != bar.last.total:
        return False
    interval = logging_steps or _infer_interval(stream, done)
    if interval is None or (rows - 1) * interval > done:
        return False
    last_step = done // interval * interval
    if stream.bar and 0 < last_step - rows * interval <= interval:
        # The bar moves just before the row of its step is printed.
        last_step = rows * interval
    _move_rows(store, stream, bar, last_step, interval)
    return True


def _infer_interval(stream: RowStream, done: int) -> int | None:
    """The steps between rows, from how many rows would have been printed since epoch 0."""
    epochs_per_step = stream.epochs.per_step
    last = stream.epochs.last
    saw_start = stream.bar is not None
    if not saw_start and epochs_per_step and last:
        epochs_per_row = epochs_per_step * (stream.cadence.logging_steps or 1)
        interval = done / (last.epoch / epochs_per_row)
        whole = max(round(interval), 1)
        return whole if abs(interval - whole) <= _TOLERANCE * whole else None
    if saw_start or stream.has_summary:
        return done // stream.order.count or 1
    return None


def _move_rows(store: Store, stream: RowStream, bar: Bar, last_step: int, interval: int) -> None:
    first = stream.order.first or 0
    longest = max(store.series.values(), key=len, default=EMPTY)
    old_steps, _ = longest.columns_from(first)

    def new_step(old: int) -> int:
        rows_back = len(old_steps) - bisect_right(old_steps, old)
        # With `logging_first_step`, the first row is of step 1.
        return max(last_step - rows_back * interval, min(old, 1))

    columns = {}
    for key, series in store.series.items():
        steps, values = series.columns_from(first)
        is_summary = stream.has_summary and len(steps) == 1 and steps[0] == stream.step
        if is_summary:
            columns[key] = (array("q", [bar.last.done]), values)
        else:
            columns[key] = (array("q", map(new_step, steps)), values)
    store.revise(min(first, new_step(first)), columns)
    stream.renumber(new_step(first), new_step(stream.step), interval, bar)
