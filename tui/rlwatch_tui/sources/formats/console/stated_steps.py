"""A stream whose rows state their step."""

from collections import deque

from rlwatch_tui.sources.formats.console.bars import Bar
from rlwatch_tui.sources.formats.console.rows import CONFIGURED, PrintedRow
from rlwatch_tui.sources.formats.console.stream import RowKind, RowStream
from rlwatch_tui.trainers.counters import OTHER_COUNTERS
from rlwatch_tui.trainers.keys import is_training

# How many rows back a copy is looked for.
_ROWS_REMEMBERED = 256


class StatedStream(RowStream):
    def __init__(self, first: PrintedRow, bar: Bar | None, earlier: RowStream | None) -> None:
        """`earlier` is the stream that this one may resume."""
        super().__init__(first, bar)
        # Its first row came again later: from a rank that lags, or a new run with the same seed.
        self.has_repeated_start = False
        # The steps between the last two training rows, and the most that the next may be ahead.
        self._gap: int | None = None
        self._max_gap: int | None = None
        self._is_regular = True
        self._training_step: int | None = None
        self._training_rows = 0
        self._usual_step: int | None = None
        self._recent: deque[tuple[int, dict[str, float]]] = deque(maxlen=_ROWS_REMEMBERED)
        # For a count that starts again in each epoch: the steps before each epoch.
        self._offsets: dict[int, int] = {}
        self._last_usual: PrintedRow | None = None
        self._counts_through_epochs = False
        if isinstance(earlier, StatedStream):
            self._offsets = dict(earlier._offsets)

    def end_step(self) -> None:
        """The trainer has died or was restarted, so a row of the last step is no longer a copy."""
        self._usual_step = None

    def is_caught_up_by(self, other: RowStream, row: PrintedRow) -> bool:
        step = self._step_of(row)
        gap = self._gap or 1
        follows_other = 0 < step - other.step <= (self._max_gap or gap)
        return other.step <= self.step <= step <= self.step + gap and follows_other

    def is_whole_next(self, row: PrintedRow) -> bool:
        """Whether a row has all the usual keys, and states the next step."""
        is_whole = row.keys >= self.keys and row.prefix == self.prefix
        return is_whole and self._is_next(row) and self._step_of(row) == row.record.step

    def take_copy(self, row: PrintedRow) -> bool:
        """Take a late row of a step that is shown: another rank's, or the very same row again."""
        step = self._step_of(row)
        is_alike = (row.style, row.prefix) == (self.style, self.prefix) and self.is_like(row.keys)
        if not (is_alike and self.first_step <= step < self.step):
            return False
        if (step, row.record.row) not in self._recent:
            # Ray names a process and not a rank, and that changes with a restart.
            if row.writer == self.writer or "pid=" in row.writer:
                return False
            self.repeats += 1
        self.rows += 1
        self.has_repeated_start |= step == self.first_step
        return True

    def _take(self, row: PrintedRow, kind: RowKind) -> bool:
        step = self._step_of(row, kind)
        if self.count and step != self.step and not self._may_advance_to(step, row, kind):
            return False
        self._add(row, kind)
        return True

    def _may_advance_to(self, step: int, row: PrintedRow, kind: RowKind) -> bool:
        if kind is RowKind.OTHER and self.keys:
            # The user's own line may report late, as an evaluation in the background does.
            is_late = step < self.step
            return row.style == CONFIGURED if is_late else step <= self.step + (self._gap or 1)
        if self._is_next(row):
            return True
        # A longer jump needs the bar to confirm it.
        return self.bar is not None and self.step < step == self.bar.last.done

    def _is_next(self, row: PrintedRow) -> bool:
        ahead = self._step_of(row) - self.step
        return 0 < ahead <= (self._max_gap or ahead)

    def _leaves_gap(self, missing: PrintedRow, row: PrintedRow) -> bool:
        return self._step_of(row) - self._step_of(missing) == self._gap

    def _add(self, row: PrintedRow, kind: RowKind) -> None:
        record = row.record
        step = self._step_of(row, kind)
        if not self.count:
            self.first_step = step
        if not self.count or step > self.step:
            self.count += 1
            self.step = step
        if step == self.step != self._training_step and any(map(is_training, record.row)):
            self._note_gap(step)
        replaces = kind is not RowKind.USUAL and record.counter in OTHER_COUNTERS
        if kind is RowKind.USUAL and step != self._usual_step:
            replaces = True
            self._usual_step = step
            self._recent.append((step, record.row))
            self._note_epoch(row, step)
        if row.epoch is not None and record.max_steps:
            record = record._replace(max_steps=self._total(record.max_steps, row.epoch_count))
        self._emit(step, record, replaces)

    def _note_gap(self, step: int) -> None:
        """Once the gaps have varied, the next may be a few times the longest."""
        self._training_rows += 1
        if self._training_step is not None:
            gap = step - self._training_step
            # The first gap is often short, as from step 1 to step 10.
            if self._training_rows > 3 and gap != self._gap:
                self._is_regular = False
            if self._is_regular and gap == self._gap:
                self._max_gap = gap
            elif self._training_rows > 2 or gap > 1:
                self._max_gap = max(3 * gap, self._max_gap or 0)
            self._gap = gap
        self._training_step = step

    def _step_of(self, row: PrintedRow, kind: RowKind = RowKind.USUAL) -> int:
        """A row with no step, or with the count of something else, belongs to the latest step."""
        count = row.record.step
        if count is None or (kind is not RowKind.USUAL and row.record.counter in OTHER_COUNTERS):
            return self.step
        last = self._last_usual
        if last and self._starts_epoch(row, last) and count <= (last.record.step or 0):
            last_offset = self._offsets.get(_whole_epoch(last), 0)
            offset = last_offset + (last.record.max_steps or last.record.step or 0)
            # A count that starts at 0 comes one step later than one that starts at 1.
            return max(offset + count, self.step + 1)
        if row.epoch is None and last:
            row = last
        return count + self._offsets.get(_whole_epoch(row), 0)

    def _starts_epoch(self, row: PrintedRow, last: PrintedRow) -> bool:
        return last.epoch is not None and _whole_epoch(row) == _whole_epoch(last) + 1

    def _note_epoch(self, row: PrintedRow, step: int) -> None:
        if self._last_usual and self._starts_epoch(row, self._last_usual):
            if offset := step - (row.record.step or 0):
                self._offsets[_whole_epoch(row)] = offset
            else:
                self._counts_through_epochs = True
        self._last_usual = row

    def _total(self, stated: int, epoch_count: int | None) -> int | None:
        """Until a second epoch begins, a total may be that of one epoch or of the run."""
        if self._offsets:
            return stated * epoch_count if epoch_count else None
        return stated if self._counts_through_epochs or (epoch_count or 1) == 1 else None


def _whole_epoch(row: PrintedRow) -> int:
    return int(row.epoch or 0)
