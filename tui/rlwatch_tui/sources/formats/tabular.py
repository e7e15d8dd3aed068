"""The base of readers whose format has one record a row.

A row that goes back to an earlier step is a resume, or a stray row of a second job that writes
to the same file. Only what follows tells which, so such rows are held back. If the run goes on
from where it was, they were strays. If they carry on instead, they replace the run from there.
"""

from array import array
from collections.abc import Mapping
from typing import NamedTuple

from rlwatch_tui.sources.formats.growing import GrowingSource
from rlwatch_tui.sources.formats.records import Record
from rlwatch_tui.sources.formats.step_counter import StepCounter
from rlwatch_tui.sources.formats.step_order import StepOrder
from rlwatch_tui.sources.limits import NOT_IN_ORDER
from rlwatch_tui.sources.problem import BadInputError
from rlwatch_tui.text.formatting import count
from rlwatch_tui.trainers.keys import is_known, is_training

# Rows that carry on for this long are the run, whatever comes later.
_MAX_HELD_ROWS = 200
# A jump forward over more rows than this is as suspect as a step back.
_MAX_MISSED_ROWS = 10
# With this many steps back in a row, the file is not sorted by step.
_MAX_STEPS_BACK = 4
_LAST_ROW_GOES_BACK = "the last row goes back to an earlier step; it counts once another follows it"


class _BeforeResume(NamedTuple):
    """What a resume took away, in case the rows that made it prove to be strays."""

    from_step: int
    order: StepOrder
    columns: "dict[str, tuple[array[int], array[float]]]"
    restarts: list[int]


class TabularSource(GrowingSource):
    def restart(self) -> None:
        self.line_number = 0
        self._counter = StepCounter()
        self._order = StepOrder()
        # The rows that are out of order and held back, and their steps.
        self._held: list[Record] = []
        self._held_order = StepOrder()
        self._before_resume: _BeforeResume | None = None
        self._stray_rows = 0
        self._steps_back = 0
        self._skipped_lines = 0
        self._first_skip_reason = ""

    def take(self, record: Record) -> None:
        if record.step is None or not record.row:
            return
        if record.has_text and self._is_foreign(record.row, min_known_keys=2):
            return
        if self._counter.is_overruled_by(record):
            self.go_back(0)
            self._before_resume = None
            self.facts.step = None
        record = self._counter.assign_step(record)
        step = record.step or 0
        if step == self._order.last and self._is_repeat_with_zeros(step, record.row):
            return
        if any(map(is_training, record.row)):
            self._take_training_row(step, record)
        elif self._held and step == self._held[-1].step:
            self._held.append(record)
        else:
            self._store(record)
            self.facts.step = max(step, self.facts.step or 0)

    def _take_training_row(self, step: int, record: Record) -> None:
        last = self._order.last
        goes_back = step < (last or 0)
        if goes_back and self._is_foreign(record.row, min_known_keys=1):
            return
        if self._continues_held(step):
            self._hold(record)
        elif self._before_resume and self._continues_old_rows(step, self._before_resume):
            self._undo_resume(self._before_resume)
            self._advance(record)
        elif step == last or self._order.is_next(step, _MAX_MISSED_ROWS):
            self._drop_strays(len(self._held))
            self._advance(record)
        elif goes_back and (late_values := self._late_values(step, record.row)):
            self._store(record._replace(row=late_values))
        else:
            self._hold(record)

    def take_columns(self, steps: "array[int]", columns: "Mapping[str, array[float]]") -> bool:
        """Take many rows like the last one, which is much faster than one by one.

        Returns False, and takes none, unless they go on at the same regular gap.
        """
        last = self._order.last or 0
        gap = self._order.regular_gap
        if not gap or self._held or self._before_resume or self.store.last_step != last:
            return False
        expected_steps = range(last + gap, last + gap * (len(steps) + 1), gap)
        if list(steps) != list(expected_steps):
            return False
        self._order.extend(steps)
        self.store.add_columns(steps, columns)
        self.facts.step = steps[-1]
        return True

    def end_of_read(self) -> None:
        # Once a second writer has shown itself, held rows need to be more to count as a resume.
        rows_to_exceed = _MAX_MISSED_ROWS if self._stray_rows else 1
        if len(self._held) > rows_to_exceed:
            self._accept_held()

    def on_idle(self, unconsumed: bytes) -> None:
        self.end_of_read()
        if not self._held or self._stray_rows:
            return
        if (self._held[0].step or 0) > (self._order.last or 0):
            self._accept_held()
        else:
            self.notice = _LAST_ROW_GOES_BACK

    def go_back(self, step: int) -> None:
        """Forget the rows from a step on, as a resume does."""
        if self._order.count > 1:
            columns = {key: series.columns_from(step) for key, series in self.store.series.items()}
            restarts = list(self.store.restarts)
            self._before_resume = _BeforeResume(step, self._order, columns, restarts)
        self.store.cut(step)
        self.times.cut(step)
        self._order = StepOrder()
        self._held = []

    def skip(self, reason: str) -> None:
        """Report that the current line, or a part of it, is left out."""
        self._skipped_lines += 1
        if self._skipped_lines == 1:
            self._first_skip_reason = f"line {self.line_number:,} {reason}"
        self.notice = f"{self._first_skip_reason}; skipped it"
        if self._skipped_lines > 1:
            self.notice += f", and {count(self._skipped_lines - 1, 'other')}"

    def _continues_held(self, step: int) -> bool:
        held = self._held_order
        if not self._held or held.last is None:
            return False
        if step == held.last:
            return True
        if held.count > 1:
            return held.is_within_one_gap(step)
        # A resume that catches up with the old rows is still a resume.
        return step == self._order.last and step - held.last <= (self._order.gap or 0)

    def _continues_old_rows(self, step: int, before: _BeforeResume) -> bool:
        """Whether a row goes on from the rows that a resume replaced, and not from the new ones."""
        if self._order.count:
            continues_new = step == self._order.last or self._order.is_within_one_gap(step)
        else:
            continues_new = step <= before.from_step + (before.order.regular_gap or 1)
        return not continues_new and before.order.is_within_one_gap(step)

    def _hold(self, record: Record) -> None:
        step = record.step or 0
        if self._held and step < (self._held[-1].step or 0):
            self._end_held_rows()
        if not self._held:
            self._held_order = StepOrder()
        if record.step != self._held_order.last:
            self._held_order.add(step)
        self._held.append(record)
        if len(self._held) >= _MAX_HELD_ROWS:
            self._accept_held()

    def _end_held_rows(self) -> None:
        """A row has gone back further still. Several held rows were a resume; one is dropped."""
        if len(self._held) > 1:
            self._steps_back = 0
            self._accept_held()
            return
        self._steps_back += 1
        if self._steps_back >= _MAX_STEPS_BACK:
            self.store.clear()
            self.written_at = None
            raise BadInputError(NOT_IN_ORDER)
        self._held = []

    def _accept_held(self) -> None:
        held = self._held
        if self.notice == _LAST_ROW_GOES_BACK:
            self.notice = None
        self.go_back(min(held[0].step or 0, (self._order.last or 0) + 1))
        for record in held:
            self._advance(record)

    def _advance(self, record: Record) -> None:
        step = record.step or 0
        if step != self._order.last:
            self._order.add(step)
        if self._before_resume:
            has_caught_up = step == self._before_resume.order.last
            if has_caught_up or self._order.count > _MAX_HELD_ROWS:
                self._before_resume = None
        self.facts.step = step
        self._steps_back = 0
        self._store(record)

    def _undo_resume(self, before: _BeforeResume) -> None:
        self._drop_strays(self._order.count + len(self._held))
        self.store.revise(before.from_step, before.columns)
        self.store.restarts = before.restarts
        self.times.cut(before.from_step)
        self._order = before.order
        self._before_resume = None

    def _drop_strays(self, rows: int) -> None:
        if not rows:
            return
        self._stray_rows += rows
        self._held = []
        self.leave_out("out of order; does a second job write to this file?", rows)

    def _store(self, record: Record) -> None:
        self.facts.max_steps = record.max_steps or self.facts.max_steps
        self.store.nulls.update(record.nulls)
        if record.clock is not None:
            self.has_clock = True
            self.clock_has_zone = record.clock_has_zone
        seconds = record.clock if self.has_clock else record.elapsed
        self.add(record.step or 0, record.row, seconds)

    def _is_foreign(self, row: dict[str, float], min_known_keys: int) -> bool:
        """Whether a row is of some other kind, such as one sample, with a counter of its own."""
        logged = self.store.series
        known = list(filter(is_known, row))
        if len(known) >= min_known_keys or any(key in logged for key in known):
            return False
        return any(map(is_training, row)) and any(map(is_known, logged))

    def _late_values(self, step: int, row: dict[str, float]) -> dict[str, float]:
        """Another part of the trainer may log keys of its own, and a timer, a little behind."""
        late = {key: value for key, value in row.items() if not self.store.has_reached(key, step)}
        return late if 2 * len(late) > len(row) else {}

    def _is_repeat_with_zeros(self, step: int, row: dict[str, float]) -> bool:
        """A script that logs `logs.get(key, 0)` turns the closing summary into a row of zeros."""
        logged = self.store.series
        known = [key for key in row if is_known(key) and key in logged]
        if any(row[key] for key in known):
            return False
        would_be_erased = [key for key in known if logged[key].at(step)]
        return len(would_be_erased) > 1
