"""The base of readers whose format has one record a row.

A row passes through `labels` (its run and kind), `step_counter` and `inner_steps` (its step), this
file (its place among the other steps) and `step_rows` (its place among the rows of its step).

A row that goes back to an earlier step is a resume, or a stray row of a second job that writes
to the same file. Only what follows tells which, so such rows are held back. If the run goes on
from where it was, they were strays. If they carry on instead, they replace the run from there.
"""

from array import array
from collections.abc import Mapping
from typing import NamedTuple

from rlwatch_tui.sources.formats.growing import GrowingSource
from rlwatch_tui.sources.formats.inner_steps import InnerSteps
from rlwatch_tui.sources.formats.labels import RunNames, rank_of
from rlwatch_tui.sources.formats.records import Record
from rlwatch_tui.sources.formats.step_counter import ReadAgainError, StepCounter
from rlwatch_tui.sources.formats.step_order import StepOrder
from rlwatch_tui.sources.formats.step_rows import StepRows
from rlwatch_tui.sources.left_out import BEFORE_FRESH_START, NO_STEP
from rlwatch_tui.sources.limits import NOT_IN_ORDER
from rlwatch_tui.sources.problem import BadInputError
from rlwatch_tui.sources.source import Progress
from rlwatch_tui.store.store import Abandoned
from rlwatch_tui.trainers.keys import is_evaluation, is_known, is_training

# Rows that carry on for this long are the run, whatever comes later.
_MAX_HELD_ROWS = 200
# A jump forward over more rows than this is as suspect as a step back.
_MAX_MISSED_ROWS = 10
# With this many steps back in a row, the file is not sorted by step.
_MAX_STEPS_BACK = 4
_OUT_OF_ORDER = "out of order; does a second job write to this file?"
_AWAITS_MORE = "at the end, out of order, until more rows follow"
_BLANK = "at the end, in which every value is missing"
_OF_ANOTHER_KIND = "of another kind, such as single samples"
_ONLY_ZEROS = "that repeated a step with nothing but zeros"
_OF_OTHER_RUNS = "of other runs; name the file to see each"
_BY_ANOTHER_COUNTER = "counted by another key than the run's step"


class _BeforeResume(NamedTuple):
    """What a resume took away, in case the rows that made it prove to be strays."""

    from_step: int
    order: StepOrder
    columns: "dict[str, tuple[array[int], array[float]]]"
    restarts: list[int]
    abandoned: tuple[Abandoned, ...]
    rows_before_fresh_starts: int


class TabularSource(GrowingSource):
    # The keys that gave the steps in an earlier reading, and proved to be quantities.
    _quantities: frozenset[str] = frozenset()

    def restart(self) -> None:
        self.run_names = RunNames()
        self._shown_run: str | None = None
        self._start_run()

    def _start_run(self) -> None:
        self._counter = StepCounter(self._quantities)
        self._inner_steps = InnerSteps()
        self._order = StepOrder()
        self._first_step: int | None = None
        # The rows that are out of order and held back, and their steps.
        self._held: list[Record] = []
        self._held_order = StepOrder()
        self._before_resume: _BeforeResume | None = None
        self._stray_rows = 0
        self._steps_back = 0
        self._rows_before_fresh_starts = 0
        # The last step of each rank, in a log that has a column for it.
        self._rank_steps: dict[float, int] = {}
        self._step_rows = StepRows()
        # The step of the row stored last.
        self._stored_step: int | None = None
        # Rows with a step and no value: how many end the log, and the most before in a row.
        self._blank_rows = 0
        self._most_blank_rows = 0

    def poll(self, progress: Progress) -> bool:
        while True:
            try:
                return self.read_new(progress)
            except ReadAgainError as error:
                self._quantities = self._quantities.union(error.args)
                self._forget_rows()
                self.read_again()

    def read_new(self, progress: Progress) -> bool:
        return super().poll(progress)

    def is_wanted(self, fields: dict[str, object]) -> bool:
        """Whether a row is of the run to show: the one asked for, or else the last to begin."""
        run = self.run_names.follow(fields)
        if self.part or run == self._shown_run:
            return True
        self.holds_several_runs = len(self.run_names.first_steps) > 1
        if run != next(reversed(self.run_names.first_steps)):
            self.leave_out(_OF_OTHER_RUNS)
            return False
        if self._shown_run is not None:
            self.leave_out(_OF_OTHER_RUNS, self._row_count + len(self._held))
            self._forget_rows()
            self._start_run()
        self._shown_run = run
        return True

    def take(self, record: Record) -> None:
        if not record.row:
            self._take_blank(record)
            return
        record = self._counter.by_best_counter(record)
        if record.step is None:
            self._take_stepless(record)
            return
        may_be_foreign = record.has_text or (
            record.is_labelled and record.step != self._counter.step
        )
        if may_be_foreign and self._is_foreign(record, min_known_keys=2):
            self.leave_out(_OF_ANOTHER_KIND)
            return
        if self._counter.is_overruled_by(record):
            self._change_counter(record)
        counted = self._counter.assign_step(record)
        if counted is not record and any(map(is_known, record.row.keys() - counted.row.keys())):
            self.leave_out(_BY_ANOTHER_COUNTER)
        if counted.row:
            self._take_counted(counted)
        elif not any(map(is_known, record.row)):
            self.leave_out(_OF_ANOTHER_KIND)

    def _take_counted(self, record: Record) -> None:
        is_training_row = any(map(is_training, record.row))
        step = record.step or 0
        if is_training_row:
            step = self._inner_steps.place(step, record.row, record.counter, record.counters)
        else:
            step += self._inner_steps.offset
        if step != record.step:
            record = record._replace(step=step)
        is_repeat = step == self._order.last and self._order.count > 1
        if is_repeat and self._step_rows.is_repeat_with_zeros(self.store, step, record.row):
            self.leave_out(_ONLY_ZEROS)
        elif is_training_row:
            self._take_training_row(step, record)
        elif self._held and step == self._held[-1].step:
            self._held.append(record)
        else:
            self._store(record)
            self.facts.step = max(step, self.facts.step or 0)

    def _take_blank(self, record: Record) -> None:
        """A row without a value is ordinary in a sparse table, but not many in a row at its end."""
        if any(is_known(key) and key in self.store.series for key in record.nulls):
            self._blank_rows += 1

    def _take_stepless(self, record: Record) -> None:
        if any(map(is_evaluation, record.row)) and not any(map(is_training, record.row)):
            self._take_counted(record._replace(step=self._counter.step))
            return
        logged = self.store.series
        shared = [key for key in record.row if key in logged and is_training(key)]
        is_like_the_rest = 2 * len(shared) > len(record.row) and any(map(is_known, shared))
        self.leave_out(NO_STEP, may_be_latest=is_like_the_rest and not record.has_text)

    def _change_counter(self, record: Record) -> None:
        """The rows so far went by another counter, so they become part of this record's step."""
        earlier = {key: series.values[:] for key, series in self.store.series.items()}
        displaced = [len(earlier.pop(key)) for key in record.row if key in earlier]
        self.leave_out(_BY_ANOTHER_COUNTER, max(displaced, default=0) + len(self._held))
        self._forget_rows()
        self._inner_steps = InnerSteps()
        self._first_step = None
        for key, values in earlier.items():
            for value in values:
                self.store.average(record.step or 0, {key: value})

    def _forget_rows(self) -> None:
        self.go_back(0)
        self._before_resume = None
        self.facts.step = None

    def _take_training_row(self, step: int, record: Record) -> None:
        last = self._order.last
        goes_back = step < (last or 0)
        if goes_back and self._is_foreign(record, min_known_keys=1):
            self.leave_out(_OF_ANOTHER_KIND)
        elif self._continues_held(step):
            self._hold(record)
        elif goes_back and self._is_of_a_rank_behind(step, record.row):
            self._store(record, is_late=True)
        elif self._before_resume and self._continues_old_rows(step, self._before_resume):
            self._undo_resume(self._before_resume)
            self._advance(record)
        elif self._continues_shown(step):
            self._drop_strays(len(self._held))
            self._advance(record)
        elif goes_back and (late_keys := self._late_keys(step, record.row)):
            self.store.lags.update(dict.fromkeys(late_keys, (last or 0) - step))
            self._store(record, is_late=True)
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
        if self._inner_steps.offset or self._rank_steps or not self._counter.is_beyond_doubt:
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
        self.left_out.clear(_BLANK)
        if self._blank_rows > 2 * self._most_blank_rows + 1:
            self.leave_out(_BLANK, self._blank_rows, may_be_latest=True)

    def on_idle(self, unconsumed: bytes) -> None:
        self.end_of_read()
        if not self._held:
            return
        if not self._stray_rows and (self._held[0].step or 0) > (self._order.last or 0):
            self._accept_held()
        else:
            self.left_out.clear(_AWAITS_MORE)
            self.leave_out(_AWAITS_MORE, len(self._held), may_be_latest=True)

    def go_back(self, step: int) -> None:
        """Forget the rows from a step on, as a resume does."""
        if self._order.count > 1:
            columns = {key: series.columns_from(step) for key, series in self.store.series.items()}
            restarts = list(self.store.restarts)
            self._before_resume = _BeforeResume(
                step,
                self._order,
                columns,
                restarts,
                self.store.abandoned,
                self._rows_before_fresh_starts,
            )
        self.store.cut(step)
        self.times.cut(step)
        self._order = StepOrder()
        self._rank_steps = {}
        self._stored_step = None
        self._release_held()

    @property
    def _row_count(self) -> int:
        return max(map(len, self.store.series.values()), default=0)

    def _release_held(self) -> None:
        self._held = []
        self.left_out.clear(_AWAITS_MORE)

    def _is_of_a_rank_behind(self, step: int, row: Mapping[str, float]) -> bool:
        """Ranks that share a file write at their own pace, but each in order."""
        rank = rank_of(row)
        return rank is not None and not self._held and step >= self._rank_steps.get(rank, 0)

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

    def _continues_shown(self, step: int) -> bool:
        last = self._order.last
        held = self._held_order
        if self._held and (held.first or 0) < (last or 0) < (held.last or 0):
            # The held rows have overtaken those shown. A row that only comes near is a new resume.
            return self._order.is_within_one_gap(step)
        return step == last or self._order.is_next(step, _MAX_MISSED_ROWS)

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
        self.leave_out(_OUT_OF_ORDER, len(self._held))
        self._release_held()

    def _accept_held(self) -> None:
        held = self._held
        last = self._order.last or 0
        from_step = min(held[0].step or 0, last + 1)
        rows_before = self._row_count
        self.go_back(from_step)
        if from_step <= min(max(self._first_step or 0, 1), last):
            self._count_before_fresh_starts(self._rows_before_fresh_starts + rows_before)
        for record in held:
            self._advance(record)

    def _count_before_fresh_starts(self, rows: int) -> None:
        self._rows_before_fresh_starts = rows
        self.left_out.clear(BEFORE_FRESH_START)
        self.leave_out(BEFORE_FRESH_START, rows)

    def _advance(self, record: Record) -> None:
        step = record.step or 0
        if self._first_step is None or step < self._first_step:
            self._first_step = step
        is_new = step != self._order.last
        if is_new:
            self._order.add(step)
        if self._before_resume:
            has_caught_up = step == self._before_resume.order.last
            if has_caught_up or self._order.count > _MAX_HELD_ROWS:
                self._before_resume = None
        self.facts.step = step
        self._steps_back = 0
        if self._blank_rows:
            self._most_blank_rows = max(self._most_blank_rows, self._blank_rows)
            self._blank_rows = 0
        self._store(record, is_new=is_new)

    def _undo_resume(self, before: _BeforeResume) -> None:
        self._drop_strays(self._order.count + len(self._held))
        self._count_before_fresh_starts(before.rows_before_fresh_starts)
        self.store.revise(before.from_step, before.columns)
        self.store.restarts = before.restarts
        self.store.abandoned = before.abandoned
        self.times.cut(before.from_step)
        self._order = before.order
        self._before_resume = None

    def _drop_strays(self, rows: int) -> None:
        if rows:
            self._stray_rows += rows
            self._release_held()
            self.leave_out(_OUT_OF_ORDER, rows)

    def _store(self, record: Record, is_new: bool = False, is_late: bool = False) -> None:
        """`is_new` is for a step's first training row, and `is_late` for one of an earlier step."""
        step = record.step or 0
        if is_new:
            self._step_rows.begin(self.store, step, record)
        elif step == self._order.last:
            self._step_rows.add(self.store, step, record)
        elif is_late or step == self._stored_step:
            self.store.average(step, record.row)
        else:
            self.store.overwrite(step, record.row)
        self._stored_step = step
        rank = rank_of(record.row)
        if rank is not None:
            self._rank_steps[rank] = step
        self.facts.max_steps = record.max_steps or self.facts.max_steps
        self.store.nulls.update(record.nulls)
        if record.clock is not None:
            self.has_clock = True
            self.clock_has_zone = record.clock_has_zone
        self.note_row(step, record.clock if self.has_clock else record.elapsed)

    def _is_foreign(self, record: Record, min_known_keys: int) -> bool:
        """Whether a row is of some other kind, such as one sample, with a counter of its own."""
        if record.is_one_metric:
            return False
        row = record.row
        logged = self.store.series
        known = list(filter(is_known, row))
        if len(known) >= min_known_keys or any(key in logged for key in known):
            return False
        return any(map(is_training, row)) and any(map(is_known, logged))

    def _late_keys(self, step: int, row: dict[str, float]) -> list[str]:
        """Another part of the trainer may log keys of its own, and a timer, a little behind."""
        late = [key for key in row if not self.store.has_reached(key, step)]
        return late if 2 * len(late) > len(row) else []
