"""Rows of one shape that carry a run forward, and the step of each."""

import math
from collections import deque
from typing import NamedTuple

from rlwatch_tui.sources.formats.console.bars import Bar, Draw
from rlwatch_tui.sources.formats.console.blocks import BLOCK
from rlwatch_tui.sources.formats.console.epochs import Epochs
from rlwatch_tui.sources.formats.console.rows import QUOTED_DICT, Printed
from rlwatch_tui.sources.formats.records import Record
from rlwatch_tui.sources.formats.step_order import StepOrder
from rlwatch_tui.trainers.counters import OTHER_COUNTERS
from rlwatch_tui.trainers.keys import EPOCH_KEY, SUMMARY_KEY, is_known, is_training
from rlwatch_tui.trainers.spelling import names_a_metric

# A trainer prints all its kinds of row, except for evaluations, within this many steps.
_OPENING_STEPS = 3
_LEAST_PARTIAL_KEYS = 4
_ROWS_REMEMBERED = 64
_MOST_SHAPES = 200


class Cadence(NamedTuple):
    """What is known of a run's logging, for counting rows when there is no bar."""

    logging_steps: int | None = None
    steps_an_epoch: float | None = None


class Sequence:
    def __init__(self, first: Printed, bar: Bar | None, cadence: Cadence, next_mark: int) -> None:
        """`next_mark` is the number of the bar's mark that the first row would belong to."""
        self.style, self.has_writer, self.lead = first.style, first.has_writer, first.lead
        self.bar, self.cadence, self.next_mark = bar, cadence, next_mark
        self.has_steps = first.record.step is not None
        self.order = StepOrder()
        self.epochs = Epochs(rounds_to_digits=first.style == QUOTED_DICT)
        # The training keys of its usual row.
        self.keys: frozenset[str] = frozenset()
        # The rows taken and not yet handed on.
        self.records: list[Record] = []
        self.marked = self.estimated = self.summed_up = False
        self._is_usual: dict[tuple[bool, str, frozenset[str]], bool] = {}
        self._keys_at_step: set[str] = set()
        self._usual_at_step = False
        self._latest_values: deque[int] = deque(maxlen=_ROWS_REMEMBERED)
        self._after_garbled_row = False

    @property
    def step(self) -> int:
        return self.order.last or 0

    @property
    def richness(self) -> int:
        """How much like a trainer's its rows are."""
        return sum(is_known(key) or names_a_metric(key) for key in self.keys)

    def is_like(self, keys: frozenset[str]) -> bool:
        shared = len(keys & self.keys)
        return shared > 0 and 2 * shared >= len(keys | self.keys)

    def take(self, row: Printed, strict: bool) -> bool:
        """Whether the row belongs here. With `strict`, a mere repeat does not count."""
        if row.style != self.style or (row.record.step is not None) != self.has_steps:
            return False
        shape = (row.has_writer, row.lead, row.keys)
        usual = self._is_usual[shape] if shape in self._is_usual else self._judge_shape(row)
        if usual is None:
            return False
        taken = self._take_numbered(row, usual) if self.has_steps else self._take_dict(row, strict)
        if taken and len(self._is_usual) < _MOST_SHAPES:
            self._is_usual[shape] = usual
            if usual and not self.keys:
                self.keys, self.lead = frozenset(filter(is_training, row.keys)), row.lead
        return taken

    def renumber(self, first: int, last: int, every: int, bar: Bar) -> None:
        """Go on from the steps that a bar has shown the rows to be of."""
        self.epochs.renumber(first, last)
        self.order.first, self.order.last = first, last
        self.cadence, self.bar, self.estimated = Cadence(every), bar, False

    def _judge_shape(self, row: Printed) -> bool | None:
        """True for the usual row, False for another kind of the trainer's, and None for text."""
        keys = frozenset(filter(is_training, row.keys))
        same_lead = row.lead == self.lead and row.has_writer == self.has_writer
        if not keys or SUMMARY_KEY in keys:
            return (
                False if same_lead or (self.has_steps and self._may_lead_otherwise(row)) else None
            )
        if not self.keys:
            return True if row.has_writer == self.has_writer else None
        if self.is_like(keys):
            # Other output can run into a real row. That row is lost, but the next must not be.
            self._after_garbled_row |= not same_lead
            return True if same_lead else None
        if keys <= self.keys:
            # When one batch serves several steps, the later ones log no rewards.
            enough = len(keys) >= max(_LEAST_PARTIAL_KEYS, len(self.keys) / 4)
            return False if same_lead and enough else None
        expected = self.order.count <= _OPENING_STEPS or any(map(is_known, keys))
        apart = 2 * len(keys & self.keys) < len(keys)
        plausible = same_lead or self._may_lead_otherwise(row)
        return False if self.has_steps and apart and expected and plausible else None

    def _may_lead_otherwise(self, row: Printed) -> bool:
        """A logger's prefix names the line of code, so each kind of row has a lead of its own."""
        is_block = self.style.startswith(BLOCK)
        return row.has_writer == self.has_writer and bool(row.lead and self.lead) and not is_block

    def _take_numbered(self, row: Printed, usual: bool) -> bool:
        record = row.record
        has_other_counter = not usual and record.counter in OTHER_COUNTERS
        step = self.step if has_other_counter else record.step or 0
        if step != self.order.last:
            missed = 1 if self._after_garbled_row else 0
            lenient = usual or not self.keys
            fits = self.order.is_next(step, missed) if lenient else self.order.is_by_next(step)
            if not (fits or (usual and self.bar and self.step < step == self.bar.last.done)):
                return False
            self._keys_at_step, self._usual_at_step = set(), False
        # Of several ranks' copies, the first counts.
        overrules = (usual and not self._usual_at_step) or has_other_counter
        values = {k: v for k, v in record.row.items() if overrules or k not in self._keys_at_step}
        self._keys_at_step.update(values)
        self._usual_at_step |= usual
        self._add(record._replace(step=step, row=values), counts=any(map(is_training, values)))
        return True

    def _take_dict(self, row: Printed, strict: bool) -> bool:
        """For rows that do not say their step, which the bar's marks or else a count must tell."""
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
            # With earlier marks unused, it may be a burst of one row after all.
            if self.bar.mark_count - 1 <= self.next_mark or self.epochs.fits(epoch, mark.done):
                self._add_marked(row, mark, self.bar.mark_count)
                return True
        fingerprint = hash(repr([item for item in values.items() if "time" not in item[0]]))
        # In a dead run, different steps can log the very same values.
        telling = strict or 0 < values.get("grad_norm", 0) < math.inf
        if telling and fingerprint in self._latest_values:
            return True
        taken = self._take_late(row, epoch)
        if taken:
            self._latest_values.append(fingerprint)
        return taken

    def _take_late(self, row: Printed, epoch: float | None) -> bool:
        waiting = enumerate(self.bar.marks_from(self.next_mark) if self.bar else (), self.next_mark)
        marks = [(index, mark) for index, mark in waiting if mark.done > self.step]
        if marks:
            # Other things that are printed through tqdm leave marks too.
            due = self.step + (self.order.regular_gap or 0)
            first = next((at for at, (_, mark) in enumerate(marks) if mark.done == due), 0)
            for index, mark in marks[first : first + 1 + self._after_garbled_row]:
                if self.epochs.fits(epoch, mark.done):
                    self._add_marked(row, mark, index + 1)
                    return True
            return False
        step = self._count(epoch)
        if self.marked and self.bar:
            # The bar has been drawn for the step, and the mark is yet to come or was garbled.
            step = max(self.bar.last.done, step) if row.on_time else step
            if not row.on_time and step > self.bar.last.done:
                return False
        if not self.epochs.fits(epoch, step):
            return False
        self.estimated |= not self.marked
        self._add(row.record._replace(step=step), counts=True)
        return True

    def _count(self, epoch: float | None) -> int:
        every, steps_an_epoch = self.cadence
        if self.marked:
            return self.step + (self.order.regular_gap or 1)
        drawn = self.bar.last.done if self.bar and self.bar.advances > 1 else 0
        if drawn > self.step and not every and self.epochs.fits(epoch, drawn):
            return drawn
        every = every or 1
        counted = (self.step // every + 1) * every
        if self.order.count or not steps_an_epoch or epoch is None or not 0 <= epoch < 1e9:
            return counted
        # The first row of a resumed run tells where it starts by its epoch.
        if abs(counted / steps_an_epoch - epoch) <= self.epochs.rounding(epoch) + epoch * 0.01:
            return counted
        return max(round(epoch * steps_an_epoch / every) * every, 1)

    def _take_evaluation(self, row: Printed, epoch: float | None) -> bool:
        step, index = self.step, self.next_mark
        if self.bar and self.bar.marks:
            index = self.bar.mark_count - 1 if row.redrawn else index
            marks = self.bar.marks_from(index)[:1]
            is_next_rows = marks and marks[0].done == self.step + (self.order.regular_gap or -1)
            if not marks or (is_next_rows and not row.on_time):
                return False
            step, index = marks[0].done, index + 1
            if not (row.on_time or self.epochs.fits(epoch, step)):
                return False
        elif not self.epochs.is_within(epoch, step + (self.cadence.logging_steps or 1)):
            return False
        self.next_mark = index
        self.records.append(row.record._replace(step=step))
        return True

    def _take_summary(self, row: Printed, epoch: float | None) -> bool:
        bar = self.bar if self.marked else None
        step = bar.last.done if bar else self.step
        plausible = self.epochs.is_within(epoch, step + (self.cadence.logging_steps or 1))
        if bar:
            # A run that was stopped early sums up too, but then with a wipe of its own.
            plausible = bar.is_complete or (plausible and bar.mark_count > self.next_mark)
            plausible &= step - self.step <= (self.order.regular_gap or step) - 1 or row.on_time
        if plausible and self.order.count:
            self.records.append(row.record._replace(step=step))
            self.summed_up = True
        return plausible and self.order.count > 0

    def _add_marked(self, row: Printed, mark: Draw, next_mark: int) -> None:
        self.next_mark, self.marked = next_mark, True
        self._add(row.record._replace(step=mark.done, elapsed=mark.elapsed), counts=True)

    def _add(self, record: Record, counts: bool) -> None:
        step = record.step or 0
        if step != self.order.last:
            self.order.add(step, sets_gap=counts)
            self._after_garbled_row = self.summed_up = False
            self.epochs.add(record.row.get(EPOCH_KEY), step)
        if record.row:
            self.records.append(record)
