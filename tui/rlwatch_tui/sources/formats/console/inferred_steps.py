"""A stream whose rows do not state their step, as transformers prints them.

Whether a row belongs depends on its epoch, and never on where the bar is, since the two reach the
log out of step. The rows are kept, and are numbered again when more is known of the schedule.
"""

import math
from array import array
from collections import deque
from typing import NamedTuple

from rlwatch_tui.sources.formats.console.bars import Bar
from rlwatch_tui.sources.formats.console.epochs import Epochs
from rlwatch_tui.sources.formats.console.rows import CONFIGURED, QUOTED_DICT, PrintedRow
from rlwatch_tui.sources.formats.console.schedule import (
    ROWS_TO_BE_IN_ORDER,
    Cadence,
    Evidence,
    Schedule,
)
from rlwatch_tui.sources.formats.console.stream import RowKind, RowStream
from rlwatch_tui.sources.formats.records import Record
from rlwatch_tui.trainers.keys import SUMMARY_KEY

# How many rows back a copy is looked for.
_ROWS_REMEMBERED = 64
# A row that is further ahead by its epoch begins another stream. This allows two missing rows.
_MAX_ROWS_AHEAD = 3.5
# The growth of the epoch is still being learnt, so these first rows are numbered again each time.
_EARLY_ROWS = 16


class _KeptRow(NamedTuple):
    """A row in less memory than a dict takes."""

    keys: tuple[str, ...]
    values: "array[float]"
    nulls: tuple[str, ...]
    epoch: float | None
    # It is a training row, as opposed to one that comes between two of them.
    is_training: bool
    drawn_step: int | None
    # Only a line of the user's own states one.
    stated_step: int | None


class InferredStream(RowStream):
    def __init__(self, first: PrintedRow, bar: Bar | None, cadence: Cadence) -> None:
        super().__init__(first, bar)
        self.epochs = Epochs(has_significant_digits=first.style == QUOTED_DICT)
        self.evidence = Evidence(self.epochs, cadence)
        self.schedule = Schedule()
        # Its `records` start again from the first row, and replace those that were stored.
        self.is_renumbered = False
        # The latest row is the summary that ends a run.
        self.has_summary = False
        self._kept: list[_KeptRow] = []
        self._key_orders: dict[tuple[str, ...], tuple[str, ...]] = {}
        self._recent: deque[dict[str, float]] = deque(maxlen=_ROWS_REMEMBERED)
        self._follows_copy = False
        # How many training rows came with their redraw: in all, and since the last that did not.
        self._redrawn_rows = 0
        self._redrawn_streak = 0
        # What another log has shown: how far the steps are off, and the true schedule.
        self._shift = 0
        self._stated_schedule: Schedule | None = None
        # The schedule, the shift and the bar's end by which the rows were last numbered.
        self._numbered_by: tuple[object, ...] = ()
        self._start_numbering()

    @property
    def has_marks(self) -> bool:
        return self.bar is not None and self.bar.marked_interval is not None

    @property
    def is_estimated(self) -> bool:
        if self._is_last_step_drawn:
            return False
        if self.has_summary and self.bar and self.bar.last.done - self.step >= self.interval:
            # Rows are missing, and the epochs did not show where.
            return True
        return self.schedule.is_guess or (self.bar is not None and self.step > self.bar.last.total)

    @property
    def interval(self) -> int:
        return self.schedule.interval

    @property
    def cadence(self) -> Cadence:
        """What it can tell the stream that follows it."""
        per_row = self.epochs.per_row
        if per_row is None:
            return self.evidence.cadence._replace(logging_steps=self.interval)
        return Cadence(self.interval, self.interval / per_row.middle)

    def note_drawing(self, bar: Bar) -> None:
        if self.count:
            self.evidence.note_drawing(self._rows_since_first, bar.last.done)

    def correct(self, step: int, true_step: int, true_interval: int | None) -> None:
        """Another log has the row of `step` at `true_step`."""
        if true_interval and true_interval != self.interval:
            rows = math.ceil((step - self.first_step) / self.interval)
            self._shift = true_step % true_interval
            first_step = true_step - self._shift - rows * true_interval
            if not (first_step or self._shift):
                # With `logging_first_step`, the first row is of step 1.
                first_step = 1
            self._stated_schedule = Schedule(true_interval, first_step)
        else:
            self._shift += true_step - step
        self.review()

    def review(self) -> None:
        """Number the rows again, if what is now known gives them other steps."""
        self.schedule = self._stated_schedule or self.evidence.schedule(self.bar)
        numbered_by = (
            self.interval,
            self.schedule.first_step + self._shift,
            self.schedule.trusts_redraws,
            min(len(self.epochs.values), _EARLY_ROWS),
            self.bar.last.done if self.bar and self.has_summary else None,
        )
        if numbered_by == self._numbered_by:
            return
        self._numbered_by = numbered_by
        self.is_renumbered = True
        self._start_numbering()
        for row in self._kept:
            self._number(row, dict(zip(row.keys, row.values, strict=True)))

    def is_caught_up_by(self, other: RowStream, row: PrintedRow) -> bool:
        if not isinstance(other, InferredStream) or other.count < 2 or self.has_marks:
            return False
        ours = self.epochs.last
        theirs = other.epochs.last
        if ours is None or theirs is None or other.epochs.values[0] >= ours:
            return False
        return 0 <= self.epochs.rows_between(theirs, ours) <= 1 and self._is_next(row)

    def _take(self, row: PrintedRow, kind: RowKind) -> bool:
        self._follows_copy = self._is_copy(row, kind)
        if self._follows_copy:
            return True
        may_come = self._may_come_between if kind is RowKind.OTHER else self._may_come_next
        if not may_come(row):
            return False
        self._add(row, kind)
        return True

    def _is_copy(self, row: PrintedRow, kind: RowKind) -> bool:
        """Whether a recent row had the same values, as those of several ranks do."""
        if row.style == CONFIGURED or (row.on_time and self._is_in_order):
            return False
        values = _without_times(row.record.row)
        if values not in self._recent:
            return False
        if kind is RowKind.OTHER:
            return self._follows_copy or values == self._recent[-1]
        # In a dead run, with no gradient, different steps can log the very same values.
        is_alive = 0 < values.get("grad_norm", 0) < math.inf
        return is_alive or (self.has_marks and self._is_level_with_bar)

    def _may_come_next(self, row: PrintedRow) -> bool:
        if not self._is_in_order:
            return self._is_next(row)
        if row.on_time:
            return True
        if self._is_level_with_bar:
            self._doubt(row)
            return False
        return self._is_next(row)

    def _may_come_between(self, row: PrintedRow) -> bool:
        if row.style == CONFIGURED:
            return True
        is_summary = SUMMARY_KEY in row.keys
        if is_summary and not self.count:
            return False
        if self._is_in_order and row.on_time:
            return True
        if is_summary and self.bar and self.bar.is_complete:
            return self.bar.last.done - self.step < self.interval or self._is_next(row)
        if is_summary and self._is_in_order:
            return False
        return 0 <= self._rows_ahead(row) <= 1

    def _is_next(self, row: PrintedRow) -> bool:
        return 0 <= self._rows_ahead(row) <= _MAX_ROWS_AHEAD

    def _leaves_gap(self, missing: PrintedRow, row: PrintedRow) -> bool:
        if _without_times(missing.record.row) == _without_times(row.record.row):
            return False
        if row.drawn_step is not None and self._is_in_order:
            return row.drawn_step - self._shift >= self.step + 2 * self.interval
        if missing.epoch is None or row.epoch is None:
            return False
        return self.epochs.rows_between(missing.epoch, row.epoch) == 1

    def _rows_ahead(self, row: PrintedRow) -> float:
        last = self.epochs.last
        if last is None:
            return 1
        if row.epoch is None:
            return -1
        return self.epochs.rows_between(last, row.epoch)

    @property
    def _is_in_order(self) -> bool:
        """Whether stdout and stderr reach the log in the order in which they were written."""
        return self._redrawn_streak >= ROWS_TO_BE_IN_ORDER and self.schedule.trusts_redraws

    @property
    def _is_level_with_bar(self) -> bool:
        """Whether the bar has yet to reach the next row's step."""
        return self.bar is not None and self.bar.last.done < self.step + self.interval

    def _add(self, row: PrintedRow, kind: RowKind) -> None:
        values = row.record.row
        keys = tuple(values)
        kept = _KeptRow(
            self._key_orders.setdefault(keys, keys),
            array("d", values.values()),
            row.record.nulls,
            row.epoch,
            is_training=kind is not RowKind.OTHER,
            drawn_step=row.drawn_step,
            stated_step=row.record.step,
        )
        self._kept.append(kept)
        self._recent.append(_without_times(values))
        self.has_summary = SUMMARY_KEY in values or (self.has_summary and not kept.is_training)
        is_first = kept.is_training and not self.count
        if is_first and self.bar:
            self.evidence.first_drawn = row.drawn_step or self.bar.last.done
            self.evidence.first_is_redrawn = bool(row.drawn_step)
        if kept.is_training:
            self._note_redraw(row)
        is_measured = kept.is_training and row.epoch is not None and self.epochs.add(row.epoch)
        self._number(kept, values)
        if is_first or is_measured:
            self.review()

    def _note_redraw(self, row: PrintedRow) -> None:
        self._redrawn_streak = self._redrawn_streak + 1 if row.on_time else 0
        if row.drawn_step is None:
            self.evidence.redrawn_steps.clear()
        else:
            self.evidence.redrawn_steps.append(row.drawn_step)

    def _start_numbering(self) -> None:
        self.records = []
        self.count = 0
        self.repeats = 0
        self.first_step = max(self.schedule.first_step + self._shift, 0)
        self.step = max(self.first_step - self.interval, 0)
        self._open_step = None
        self._epoch_at_step: float | None = None
        self._rows_since_first = 0
        self._redrawn_rows = 0
        self._is_last_step_drawn = False

    def _number(self, row: _KeptRow, values: dict[str, float]) -> None:
        drawn_step = None
        # `srun` can put a row between a wipe and a redraw by chance, but not most rows.
        is_usual = 2 * self._redrawn_rows >= self.count and self.schedule.trusts_redraws
        if row.drawn_step is not None and is_usual:
            drawn_step = max(row.drawn_step + self._shift, self.step)
        if row.is_training:
            step = self._advance(row, drawn_step)
        elif row.stated_step is not None:
            step = row.stated_step
        elif drawn_step is not None:
            step = drawn_step
        else:
            step = self._step_between(row)
        self._emit(step, Record(step, values, nulls=row.nulls))

    def _advance(self, row: _KeptRow, drawn_step: int | None) -> int:
        rows: float = 1
        if row.epoch is not None and self._epoch_at_step is not None:
            rows = self.epochs.rows_between(self._epoch_at_step, row.epoch)
        step = self._step_after(rows) if self.count else self.first_step
        if drawn_step is not None:
            step = drawn_step
        if self.count and step == self.step:
            return step
        if self.count:
            self._rows_since_first += max(round(rows), 1)
        if row.drawn_step is not None:
            self._redrawn_rows += 1
        self._is_last_step_drawn = drawn_step is not None and self._redrawn_rows > self.count
        self._epoch_at_step = row.epoch
        self.count += 1
        self.step = step
        return step

    def _step_after(self, rows: float) -> int:
        if rows <= 0:
            return self.step
        if rows < 1:
            return self.step + max(round(rows * self.interval), 1)
        # Another log may count from 0, so the multiples are those of the trainer's own count.
        own_step = self.step - self._shift % self.interval
        step = self.step + (own_step // self.interval + round(rows)) * self.interval - own_step
        if self.bar and self.step < self.bar.last.total < step:
            # Some trainers also log their last step.
            return self.bar.last.total
        return step

    def _step_between(self, row: _KeptRow) -> int:
        """The step of an evaluation or a summary: that of a spare mark which suits its epoch."""
        choices: list[int] = []
        if self.bar and SUMMARY_KEY in row.keys:
            if self.bar.is_complete:
                return max(self.bar.last.done, self.step)
            choices = [self.bar.last.done]
        elif self.bar:
            choices = list(self.bar.marks_between(self.step, self.step + self.interval - 1))
            if self.count and self.step in choices:
                choices.remove(self.step)
        earliest = max(self._open_step or 0, self.step)
        if self._open_step == earliest and row.keys[0] in self._values_at_step:
            earliest += 1
        choices = [step for step in choices if earliest <= step < self.step + self.interval]
        rows = None
        if row.epoch is not None and (self._epoch_at_step is not None or not self.step):
            rows = self.epochs.rows_in(row.epoch - (self._epoch_at_step or 0), row.epoch)
        for step in (*choices, self.step):
            ahead = (step - self.step) / self.interval
            slack = 0.5 / self.interval
            if rows is None or rows.low - slack <= ahead <= rows.high + slack:
                return step
        assert rows is not None
        return self.step + min(max(round(rows.middle * self.interval), 0), self.interval)


def _without_times(values: dict[str, float]) -> dict[str, float]:
    """Each rank times a step by its own clock."""
    return {key: value for key, value in values.items() if "time" not in key}
