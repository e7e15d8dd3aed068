"""What the formats with one record a row share.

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
_MOST_HELD_ROWS = 200
# A leap of more gaps than this is as odd as a step back.
_MOST_MISSED_ROWS = 10
_MOST_STEPS_BACK = 4
_LAST_ROW_GOES_BACK = "the last row goes back to an earlier step; it counts once another follows it"


class _Replaced(NamedTuple):
    """What a resume took away, in case the rows that made it prove to be strays."""

    from_step: int
    order: StepOrder
    columns: "dict[str, tuple[array[int], array[float]]]"
    restarts: list[int]


class TabularSource(GrowingSource):
    def restart(self) -> None:
        self.line_number = 0
        self._skipped = self._strays = self._steps_back = 0
        self._first_skip = ""
        self._order, self._held_order = StepOrder(), StepOrder()
        self._held: list[Record] = []
        self._replaced: _Replaced | None = None
        self._counter = StepCounter()

    def take(self, record: Record) -> None:
        if record.step is None or not record.row:
            return
        if record.has_text and self._is_foreign(record.row, least_known=2):
            return
        if self._counter.is_overruled_by(record):
            self.go_back(0)
            self._replaced = self.facts.step = None
        self._take_placed(self._counter.place(record))

    def _take_placed(self, record: Record) -> None:
        step, row, last = record.step or 0, record.row, self._order.last
        if step == last and self._is_blank_repeat(step, row):
            return
        if not any(map(is_training, row)):
            if self._held and step == self._held[-1].step:
                self._held.append(record)
            else:
                self._store(record)
                self.facts.step = max(step, self.facts.step or 0)
        elif step < (last or 0) and self._is_foreign(row, least_known=1):
            return
        elif self._continues_held(step):
            self._hold(record)
        elif self._replaced and self._is_return(step, self._replaced):
            self._undo_resume(self._replaced)
            self._advance(record)
        elif step == last or self._order.is_next(step, _MOST_MISSED_ROWS):
            self._drop_strays(len(self._held))
            self._advance(record)
        elif step < (last or 0) and (late := self._late_part(step, row)):
            self._store(record._replace(row=late))
        else:
            self._hold(record)

    def take_columns(self, steps: "array[int]", columns: "Mapping[str, array[float]]") -> bool:
        """Rows like the last one taken, if they go on at its pace. Much faster than one by one."""
        last, gap = self._order.last or 0, self._order.regular_gap
        if not gap or self._held or self._replaced or self.store.last_step != last:
            return False
        if list(steps) != list(range(last + gap, last + gap * (len(steps) + 1), gap)):
            return False
        self._order.extend(steps)
        self.store.add_columns(steps, columns)
        self.facts.step = steps[-1]
        return True

    def end_of_read(self) -> None:
        # A second writer that has shown itself has to carry on for longer to be believed.
        if len(self._held) > (_MOST_MISSED_ROWS if self._strays else 1):
            self._accept_held()

    def at_rest(self, rest: bytes) -> None:
        self.end_of_read()
        if self._held and not self._strays and (self._held[0].step or 0) > (self._order.last or 0):
            self._accept_held()
        elif self._held and not self._strays:
            self.notice = _LAST_ROW_GOES_BACK

    def go_back(self, step: int) -> None:
        """Forget the rows from a step on, as a resume does."""
        if self._order.count > 1:
            columns = {key: series.columns_from(step) for key, series in self.store.series.items()}
            self._replaced = _Replaced(step, self._order, columns, list(self.store.restarts))
        self.store.cut(step)
        self.times.cut(step)
        self._order, self._held = StepOrder(), []

    def skip(self, reason: str) -> None:
        self._skipped += 1
        self._first_skip = self._first_skip or f"line {self.line_number:,} {reason}"
        others = f", and {count(self._skipped - 1, 'other')}" * (self._skipped > 1)
        self.notice = f"{self._first_skip}; skipped it{others}"

    def _continues_held(self, step: int) -> bool:
        """A resume that catches up with the old rows is still a resume."""
        held, ours = self._held_order, self._order
        if not self._held or held.last is None:
            return False
        if held.count > 1 or step == held.last:
            return step == held.last or held.is_by_next(step)
        return step == ours.last and step - held.last <= (ours.gap or 0)

    def _is_return(self, step: int, replaced: _Replaced) -> bool:
        """Whether a row goes on from the rows that were replaced, and not from the latest."""
        is_ours = self._order.count > 0 and (
            step == self._order.last or self._order.is_by_next(step)
        )
        gap = replaced.order.regular_gap or 1
        began_here = not self._order.count and step <= replaced.from_step + gap
        return replaced.order.is_by_next(step) and not (is_ours or began_here)

    def _hold(self, record: Record) -> None:
        if self._held and (record.step or 0) < (self._held[-1].step or 0):
            self._steps_back = self._steps_back + 1 if len(self._held) == 1 else 0
            if self._steps_back >= _MOST_STEPS_BACK:
                self.store.clear()
                self.written_at = None
                raise BadInputError(NOT_IN_ORDER)
            if len(self._held) > 1:
                self._accept_held()
            self._held = []
        if not self._held:
            self._held_order = StepOrder()
        if record.step != self._held_order.last:
            self._held_order.add(record.step or 0)
        self._held.append(record)
        if len(self._held) >= _MOST_HELD_ROWS:
            self._accept_held()

    def _accept_held(self) -> None:
        held = self._held
        self.notice = None if self.notice == _LAST_ROW_GOES_BACK else self.notice
        self.go_back(min(held[0].step or 0, (self._order.last or 0) + 1))
        for record in held:
            self._advance(record)

    def _advance(self, record: Record) -> None:
        step = record.step or 0
        if step != self._order.last:
            self._order.add(step)
        if self._replaced and (
            self._order.count > _MOST_HELD_ROWS or step == self._replaced.order.last
        ):
            self._replaced = None
        self.facts.step, self._steps_back = step, 0
        self._store(record)

    def _undo_resume(self, replaced: _Replaced) -> None:
        self._drop_strays(self._order.count + len(self._held))
        self.store.revise(replaced.from_step, replaced.columns)
        self.times.cut(replaced.from_step)
        self.store.restarts, self._order, self._replaced = replaced.restarts, replaced.order, None

    def _drop_strays(self, rows: int) -> None:
        if rows:
            self._strays, self._held = self._strays + rows, []
            strays = count(self._strays, "row")
            self.notice = f"left out {strays} out of order; does a second job write to this file?"

    def _store(self, record: Record) -> None:
        self.facts.max_steps = record.max_steps or self.facts.max_steps
        self.store.nulls.update(record.nulls)
        if record.clock is not None:
            self.has_clock, self.clock_has_zone = True, record.clock_has_zone
        self.add(record.step or 0, record.row, record.clock if self.has_clock else record.elapsed)

    def _is_foreign(self, row: dict[str, float], least_known: int) -> bool:
        """A row of some other kind, such as one sample, with a counter of its own."""
        known, logged = list(filter(is_known, row)), self.store.series
        if len(known) >= least_known or any(key in logged for key in known):
            return False
        return any(map(is_training, row)) and any(map(is_known, logged))

    def _late_part(self, step: int, row: dict[str, float]) -> dict[str, float]:
        """Another part of the trainer may log keys of its own, and a timer, a little behind."""
        late = {key: value for key, value in row.items() if not self.store.has_reached(key, step)}
        return late if 2 * len(late) > len(row) else {}

    def _is_blank_repeat(self, step: int, row: dict[str, float]) -> bool:
        """A script that logs `logs.get(key, 0)` turns the closing summary into a row of zeros."""
        logged = self.store.series
        known = [key for key in row if is_known(key) and key in logged]
        lost = sum(bool(logged[key].at(step)) for key in known)
        return lost > 1 and not any(row[key] for key in known)
