"""The steps at which a trainer logs, for rows that do not state them.

transformers logs at each multiple of its logging interval. So two numbers give every row its step:
that interval, and the step of the first row. They are taken from whatever the log has, and checked
against the rows' epochs:

- The redraw around a row, if stdout and stderr reach the log in order.
- The bar's marks, in whatever order they come.
- How far the bar is when it is next drawn after a row.
- The settings, the run's other logs, and the attempt before.
"""

import math
from collections import deque
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

from rlwatch_tui.sources.formats.console.bars import Bar
from rlwatch_tui.sources.formats.console.epochs import Epochs, Span

# After this many rows that each came with their redraw, the log is taken to be in order.
ROWS_TO_BE_IN_ORDER = 3
_SIGHTINGS_KEPT = 9


class Cadence(NamedTuple):
    """What is known of a run's logging from outside a stream."""

    logging_steps: int | None = None
    steps_per_epoch: float | None = None


class Schedule(NamedTuple):
    interval: int = 1
    first_step: int = 1
    # The redraws around the rows show their own steps, and not those of later rows.
    trusts_redraws: bool = True
    is_guess: bool = True


class _Sighting(NamedTuple):
    """The bar's first drawing after a row."""

    # The rows since the stream's first, with those that are missing.
    rows: int
    step: int


class Evidence:
    def __init__(self, epochs: Epochs, cadence: Cadence) -> None:
        self.epochs = epochs
        self.cadence = cadence
        # Its first row is the first that was printed under its bar.
        self.opens_bar = True
        # Its rows follow those of another stream, which ended at this step.
        self.after_step = 0
        # The step that the bar showed as the first row came, and whether that was its redraw.
        self.first_drawn = 0
        self.first_is_redrawn = False
        # The steps of the latest rows, as far back as each came with its redraw.
        self.redrawn_steps: deque[int] = deque(maxlen=ROWS_TO_BE_IN_ORDER)
        self._sightings: deque[_Sighting] = deque(maxlen=_SIGHTINGS_KEPT)

    def note_drawing(self, rows: int, step: int) -> None:
        """The bar showed `step` when `rows` rows had followed the first."""
        is_new = not self._sightings or self._sightings[-1].rows < rows
        if is_new and step > rows:
            self._sightings.append(_Sighting(rows, step))

    def schedule(self, bar: Bar | None) -> Schedule:
        if bar is None or not bar.likely_intervals:
            return self._from_drawings(bar)
        if interval := self._redrawn_interval():
            return self._from_marks(bar, interval)
        intervals = bar.likely_intervals
        if len(intervals) == 1:
            return self._from_marks(bar, intervals[0])
        return self._from_marks(bar, self._nearest_to_pace(bar, intervals))._replace(is_guess=True)

    def _nearest_to_pace(self, bar: Bar, intervals: list[int]) -> int:
        """The interval that best suits how far the bar has come for this many rows."""
        if not self._sightings:
            return intervals[0]
        rows, step = self._sightings[-1]
        pace = (step - (bar.first_step or 1)) / (rows + 1)
        return min(intervals, key=lambda interval: abs(interval - pace))

    def _redrawn_interval(self) -> int | None:
        """The gap between the latest rows' redraws, if it is steady."""
        gaps = [later - earlier for earlier, later in pairwise(self.redrawn_steps)]
        is_steady = len(gaps) > 1 and min(gaps) == max(gaps) > 0
        return gaps[0] if is_steady else None

    def _from_marks(self, bar: Bar, marked_interval: int) -> Schedule:
        start = (bar.first_step or 1) - 1
        interval = marked_interval
        if not self.opens_bar:
            interval = self.cadence.logging_steps or interval
        elif self._sightings:
            # Messages that are printed through tqdm leave marks between those of the rows.
            marks_per_row = median_low(
                (step - start) / marked_interval / (rows + 1.5) for rows, step in self._sightings
            )
            interval *= max(round(marks_per_row), 1)
        choices = []
        if self.first_is_redrawn:
            choices.append(self.first_drawn)
        if self.opens_bar and bar.from_zero:
            if 1 in bar.marks[:2] and interval == marked_interval:
                choices.append(1)
            choices.append((start // interval + 1) * interval)
        span = self._first_step_span(interval)
        fitting = [step for step in choices if span is None or span.holds(step)]
        if fitting:
            trusts_redraws = not self.first_is_redrawn or fitting[0] == self.first_drawn
            return Schedule(interval, fitting[0], trusts_redraws, interval != marked_interval)
        first_step = self._first_step(interval, [])
        if choices and (self.first_is_redrawn or choices[-1] > first_step):
            # With `ignore_data_skip`, a resumed run starts its epoch again.
            return Schedule(interval, choices[0])
        is_sure = not choices and span is not None and span.high - span.low < 2 * interval
        return Schedule(interval, first_step, is_guess=not is_sure)

    def _from_drawings(self, bar: Bar | None) -> Schedule:
        stated_interval = self.cadence.logging_steps
        if not self._sightings:
            interval = stated_interval or max(self.first_drawn, 1)
            return Schedule(interval, self._first_step(interval, [interval]))
        rows, step = self._sightings[-1]
        earlier_rows = self._rows_before_first()
        interval = median_low(
            _interval_of(each.step, earlier_rows + each.rows + 1) for each in self._sightings
        )
        is_sure = interval == 1 or (interval - 1) * (earlier_rows + rows + 2) < step
        if stated_interval and stated_interval * rows < step:
            interval = stated_interval
            is_sure = True
        counted_back = median_low(
            (each.step // interval - each.rows) * interval or 1 for each in self._sightings
        )
        choices = [counted_back, interval]
        # The bar moves just before the row of its step is printed.
        is_one_ahead = counted_back == 2 * interval
        if bar and bar.from_zero and (is_one_ahead or self.first_drawn == interval):
            choices.reverse()
        first_step = self._first_step(interval, choices)
        last_step = (first_step // interval + rows) * interval
        is_level = last_step <= step <= last_step + interval
        return Schedule(interval, first_step, is_guess=not (is_sure and is_level))

    def _rows_before_first(self) -> float:
        """How many rows the run had printed before the first of these, as far as epochs tell."""
        place = self._first_place()
        if place is None or place.holds(1):
            return 0
        if place.high - place.low < 1:
            return max(round(place.middle), 0) - 1
        # The interval is rounded down, so an estimate must rather be too low.
        return max(place.low - 1, 0)

    def _first_place(self) -> Span | None:
        """The first row's number in the whole run, by its epoch."""
        if not self.epochs.values:
            return None
        epoch = self.epochs.values[0]
        return self.epochs.rows_in(epoch, epoch)

    def _first_step_span(self, interval: int) -> Span | None:
        place = self._first_place()
        if place is None:
            return None
        # An epoch can end in a short batch, and so be up to a step shorter than it seems.
        values = self.epochs.values
        slack = 0.5 + min(int(values[0]) + 1, int(values[-1]))
        return Span(place.low * interval - slack, place.high * interval + slack)

    def _first_step(self, interval: int, choices: list[int]) -> int:
        """The first of the choices that agrees with the first row's epoch, or else its own step."""
        span = self._first_step_span(interval)
        steps_per_epoch = self.cadence.steps_per_epoch
        estimate = span.middle if span else None
        if steps_per_epoch and self.epochs.values:
            epoch = self.epochs.values[0]
            known = epoch * steps_per_epoch
            if span is None or span.holds(known):
                slack = (self.epochs.rounding(epoch) + 0.01 * epoch) * steps_per_epoch
                estimate = known
                span = Span(known - slack, known + slack)
        for step in choices:
            if step > self.after_step and (span is None or span.holds(step)):
                return step
        if estimate is not None and not self.after_step and estimate < 0.75 * interval:
            # With `logging_first_step`, the first row is of step 1.
            return 1
        rows = round((estimate or 0) / interval) if math.isfinite(estimate or 0) else 0
        return max(rows, self.after_step // interval + 1) * interval


def _interval_of(step: int, rows: float) -> int:
    """The steps a row, given that the bar showed `step` after this many rows."""
    ratio = step / rows
    # The bar can be up to an interval ahead. Among few rows, that could round the ratio up.
    has_many_rows = rows > 2 * ratio
    return max(round(ratio) if has_many_rows else int(ratio), 1)
