"""A stream: a sequence of printed rows with one shape and rising steps, and the step of each."""

import math
from collections import deque
from enum import Enum, auto
from typing import NamedTuple

from rlwatch_tui.sources.formats.console.bars import Bar, Draw
from rlwatch_tui.sources.formats.console.blocks import BLOCK
from rlwatch_tui.sources.formats.console.epochs import Epochs
from rlwatch_tui.sources.formats.console.rows import QUOTED_DICT, PrintedRow
from rlwatch_tui.sources.formats.records import Record
from rlwatch_tui.sources.formats.step_order import StepOrder
from rlwatch_tui.trainers.counters import OTHER_COUNTERS
from rlwatch_tui.trainers.keys import EPOCH_KEY, SUMMARY_KEY, is_known, is_training
from rlwatch_tui.trainers.spelling import names_a_metric

# A trainer prints all its kinds of row, except for evaluations, within this many steps.
_OPENING_STEPS = 3
_MIN_KEYS_OF_PARTIAL_ROW = 4
# How many rows back a repeat is looked for.
_ROWS_REMEMBERED = 64
_MAX_SHAPES = 200


class Cadence(NamedTuple):
    """What is known of a run's logging, for counting rows when there is no bar."""

    logging_steps: int | None = None
    steps_per_epoch: float | None = None


class _RowKind(Enum):
    # The row that the trainer prints at every logged step.
    USUAL = auto()
    # Another of the trainer's rows, such as an evaluation or a summary.
    OTHER = auto()


class RowStream:
    def __init__(
        self, first: PrintedRow, bar: Bar | None, cadence: Cadence, next_mark: int
    ) -> None:
        self.style = first.style
        self.has_writer = first.has_writer
        self.prefix = first.prefix
        # Whether its rows state their step.
        self.has_steps = first.record.step is not None
        self.bar = bar
        # The number of the bar's mark that the next row would belong to.
        self.next_mark = next_mark
        self.cadence = cadence
        self.order = StepOrder()
        self.epochs = Epochs(has_significant_digits=first.style == QUOTED_DICT)
        # The training keys of its usual row.
        self.keys: frozenset[str] = frozenset()
        # The rows that were taken and are not yet stored.
        self.records: list[Record] = []
        # Some row got its step from one of the bar's marks.
        self.has_marks = False
        # Some row got its step only by counting rows.
        self.has_estimates = False
        # The latest row is the summary that ends a run.
        self.has_summary = False
        self._kind_of_shape: dict[tuple[bool, str, frozenset[str]], _RowKind] = {}
        self._keys_at_step: set[str] = set()
        self._has_usual_row_at_step = False
        self._recent_fingerprints: deque[int] = deque(maxlen=_ROWS_REMEMBERED)
        self._after_garbled_row = False

    @property
    def step(self) -> int:
        return self.order.last or 0

    @property
    def known_metric_count(self) -> int:
        """The more of them, the likelier it is that a trainer printed these rows."""
        return len([key for key in self.keys if is_known(key) or names_a_metric(key)])

    def is_like(self, keys: frozenset[str]) -> bool:
        """Whether at least half of these keys and its own are shared."""
        shared = len(keys & self.keys)
        return shared > 0 and 2 * shared >= len(keys | self.keys)

    def take(self, row: PrintedRow, always_drop_repeats: bool) -> bool:
        """Add a row if it belongs to this stream, and return whether it does.

        A row with no step that repeats a recent row's values belongs, but is not added again.
        Unless `always_drop_repeats`, a dead run's rows are exempt from that.
        """
        if row.style != self.style or (row.record.step is not None) != self.has_steps:
            return False
        shape = (row.has_writer, row.prefix, row.keys)
        kind = self._kind_of_shape.get(shape) or self._classify(row)
        if kind is None:
            return False
        is_usual = kind is _RowKind.USUAL
        if self.has_steps:
            taken = self._take_with_step(row, is_usual)
        else:
            taken = self._take_without_step(row, always_drop_repeats)
        if taken and len(self._kind_of_shape) < _MAX_SHAPES:
            self._kind_of_shape[shape] = kind
            if is_usual and not self.keys:
                self.keys = frozenset(filter(is_training, row.keys))
                self.prefix = row.prefix
        return taken

    def renumber(self, first: int, last: int, logging_steps: int, bar: Bar) -> None:
        """Replace the estimated steps by those that a bar has shown, and go on from there."""
        self.epochs.renumber(first, last)
        self.order.first = first
        self.order.last = last
        self.cadence = Cadence(logging_steps)
        self.bar = bar
        self.has_estimates = False

    def _classify(self, row: PrintedRow) -> _RowKind | None:
        """None for text that only looks like a row."""
        keys = frozenset(filter(is_training, row.keys))
        if keys and SUMMARY_KEY not in keys:
            return self._classify_training_row(row, keys)
        if self._has_same_prefix(row) or (self.has_steps and self._may_have_own_prefix(row)):
            return _RowKind.OTHER
        return None

    def _classify_training_row(self, row: PrintedRow, keys: frozenset[str]) -> _RowKind | None:
        if not self.keys:
            return _RowKind.USUAL if row.has_writer == self.has_writer else None
        has_same_prefix = self._has_same_prefix(row)
        if self.is_like(keys):
            if has_same_prefix:
                return _RowKind.USUAL
            # Other output can run into a real row. That row is lost, but the next must not be.
            self._after_garbled_row = True
            return None
        if keys <= self.keys:
            # When one batch serves several steps, the later ones log no rewards.
            has_enough_keys = len(keys) >= max(_MIN_KEYS_OF_PARTIAL_ROW, len(self.keys) / 4)
            return _RowKind.OTHER if has_same_prefix and has_enough_keys else None
        is_expected = self.order.count <= _OPENING_STEPS or any(map(is_known, keys))
        has_mostly_new_keys = 2 * len(keys & self.keys) < len(keys)
        prefix_fits = has_same_prefix or self._may_have_own_prefix(row)
        if self.has_steps and is_expected and has_mostly_new_keys and prefix_fits:
            return _RowKind.OTHER
        return None

    def _has_same_prefix(self, row: PrintedRow) -> bool:
        return row.prefix == self.prefix and row.has_writer == self.has_writer

    def _may_have_own_prefix(self, row: PrintedRow) -> bool:
        """A logger's prefix names the line of code, so each kind of row has a different one."""
        if self.style.startswith(BLOCK):
            return False
        return row.has_writer == self.has_writer and bool(row.prefix and self.prefix)

    def _take_with_step(self, row: PrintedRow, is_usual: bool) -> bool:
        record = row.record
        has_other_counter = not is_usual and record.counter in OTHER_COUNTERS
        step = record.step or 0
        if has_other_counter:
            step = self.step
        if step != self.order.last:
            if not self._may_advance_to(step, is_usual):
                return False
            self._keys_at_step = set()
            self._has_usual_row_at_step = False
        is_first_usual_row = is_usual and not self._has_usual_row_at_step
        values = record.row
        if not (is_first_usual_row or has_other_counter):
            # Of several ranks' copies, the first counts.
            values = {key: value for key, value in values.items() if key not in self._keys_at_step}
        self._keys_at_step.update(values)
        if is_usual:
            self._has_usual_row_at_step = True
        self._add(record._replace(step=step, row=values), sets_gap=any(map(is_training, values)))
        return True

    def _may_advance_to(self, step: int, is_usual: bool) -> bool:
        if self.keys and not is_usual:
            return self.order.is_within_one_gap(step)
        missed_rows = 1 if self._after_garbled_row else 0
        if self.order.is_next(step, missed_rows):
            return True
        # A longer jump needs the bar to confirm it.
        return is_usual and self.bar is not None and self.step < step == self.bar.last.done

    def _take_without_step(self, row: PrintedRow, always_drop_repeats: bool) -> bool:
        """The row's step comes from the bar's marks, or else from counting rows."""
        values = row.record.row
        epoch = values.get(EPOCH_KEY)
        if SUMMARY_KEY in values:
            return self._take_summary(row, epoch)
        if not any(map(is_training, values)):
            return self._take_evaluation(row, epoch)
        if row.redrawn and self.bar and self.bar.marks:
            mark = self.bar.marks[-1]
            if mark.done <= self.step and self.order.count:
                return True
            # If earlier marks are unused, the row may be buffered after all, and belong to one.
            is_only_unused_mark = self.bar.mark_count - 1 <= self.next_mark
            if is_only_unused_mark or self.epochs.fits(epoch, mark.done):
                self._add_at_mark(row, mark, next_mark=self.bar.mark_count)
                return True
        fingerprint = hash(repr([item for item in values.items() if "time" not in item[0]]))
        # In a dead run, with no gradient, different steps can log the very same values.
        drops_repeats = always_drop_repeats or 0 < values.get("grad_norm", 0) < math.inf
        if drops_repeats and fingerprint in self._recent_fingerprints:
            return True
        if marks := self._unused_marks():
            taken = self._take_at_unused_mark(row, epoch, marks)
        else:
            taken = self._take_at_counted_step(row, epoch)
        if taken:
            self._recent_fingerprints.append(fingerprint)
        return taken

    def _unused_marks(self) -> list[tuple[int, Draw]]:
        """The marks that no row has come for yet, each with its number."""
        if self.bar is None:
            return []
        numbered = enumerate(self.bar.marks_from(self.next_mark), self.next_mark)
        return [(number, mark) for number, mark in numbered if mark.done > self.step]

    def _take_at_unused_mark(
        self, row: PrintedRow, epoch: float | None, marks: list[tuple[int, Draw]]
    ) -> bool:
        # Anything printed through tqdm leaves a mark, so prefer the one at the regular interval.
        due_step = self.step + (self.order.regular_gap or 0)
        first = 0
        for index, (_, mark) in enumerate(marks):
            if mark.done == due_step:
                first = index
                break
        marks_to_try = 2 if self._after_garbled_row else 1
        for number, mark in marks[first : first + marks_to_try]:
            if self.epochs.fits(epoch, mark.done):
                self._add_at_mark(row, mark, next_mark=number + 1)
                return True
        return False

    def _take_at_counted_step(self, row: PrintedRow, epoch: float | None) -> bool:
        step = self._count_next_step(epoch)
        if self.has_marks and self.bar:
            # The bar has been drawn for the step, and the mark is yet to come or was garbled.
            if row.on_time:
                step = max(self.bar.last.done, step)
            elif step > self.bar.last.done:
                return False
        if not self.epochs.fits(epoch, step):
            return False
        if not self.has_marks:
            self.has_estimates = True
        self._add(row.record._replace(step=step), sets_gap=True)
        return True

    def _count_next_step(self, epoch: float | None) -> int:
        if self.has_marks:
            return self.step + (self.order.regular_gap or 1)
        logging_steps, steps_per_epoch = self.cadence
        if not logging_steps and self.bar and self.bar.advances > 1:
            drawn_step = self.bar.last.done
            if drawn_step > self.step and self.epochs.fits(epoch, drawn_step):
                return drawn_step
        interval = logging_steps or 1
        counted = (self.step // interval + 1) * interval
        if self.order.count or not steps_per_epoch or epoch is None or not 0 <= epoch < 1e9:
            return counted
        # The first row of a resumed run tells where it starts by its epoch.
        if abs(counted / steps_per_epoch - epoch) <= self.epochs.rounding(epoch) + epoch * 0.01:
            return counted
        return max(round(epoch * steps_per_epoch / interval) * interval, 1)

    def _take_evaluation(self, row: PrintedRow, epoch: float | None) -> bool:
        if not (self.bar and self.bar.marks):
            if not self._fits_before_next_row(epoch, self.step):
                return False
            self.records.append(row.record._replace(step=self.step))
            return True
        number = self.bar.mark_count - 1 if row.redrawn else self.next_mark
        marks = self.bar.marks_from(number)
        if not marks:
            return False
        step = marks[0].done
        if not row.on_time:
            is_for_next_training_row = step == self.step + (self.order.regular_gap or -1)
            if is_for_next_training_row or not self.epochs.fits(epoch, step):
                return False
        self.next_mark = number + 1
        self.records.append(row.record._replace(step=step))
        return True

    def _take_summary(self, row: PrintedRow, epoch: float | None) -> bool:
        if self.has_marks and self.bar:
            step = self.bar.last.done
            # A run that was stopped early prints a summary too, which makes a mark of its own.
            has_unused_mark = self.bar.mark_count > self.next_mark
            stopped_early = self._fits_before_next_row(epoch, step) and has_unused_mark
            has_all_rows = step - self.step < (self.order.regular_gap or step)
            is_plausible = (self.bar.is_complete or stopped_early) and (has_all_rows or row.on_time)
        else:
            step = self.step
            is_plausible = self._fits_before_next_row(epoch, step)
        if not (is_plausible and self.order.count):
            return False
        self.records.append(row.record._replace(step=step))
        self.has_summary = True
        return True

    def _fits_before_next_row(self, epoch: float | None, step: int) -> bool:
        return self.epochs.fits_up_to(epoch, step + (self.cadence.logging_steps or 1))

    def _add_at_mark(self, row: PrintedRow, mark: Draw, next_mark: int) -> None:
        self.next_mark = next_mark
        self.has_marks = True
        self._add(row.record._replace(step=mark.done, elapsed=mark.elapsed), sets_gap=True)

    def _add(self, record: Record, sets_gap: bool) -> None:
        step = record.step or 0
        if step != self.order.last:
            self.order.add(step, sets_gap)
            self._after_garbled_row = False
            self.has_summary = False
            self.epochs.add(record.row.get(EPOCH_KEY), step)
        if record.row:
            self.records.append(record)
