"""The stretch of steps that a chart shows: the whole run, its end, or that around a cursor."""

from collections.abc import Iterable
from typing import NamedTuple

from rlwatch_tui.runs.snapshot import Metric
from rlwatch_tui.store.series import SeriesView
from rlwatch_tui.views.charts.columns import Steps

WHOLE_RUN = "whole run"
_WINDOW_ROWS = 100
_MIN_ZOOMED_STEPS = 10


class View(NamedTuple):
    steps: Steps
    caption: str


def whole_run(metrics: Iterable[Metric]) -> Steps:
    series = [metric.series for metric in metrics]
    first = min((each.steps[0] for each in series), default=0)
    last = max((each.last_step for each in series), default=0)
    starts_near_zero = first <= last // 10
    return Steps(0 if starts_near_zero else first, last)


def recent_window(metrics: Iterable[Metric]) -> View:
    longest = max((metric.series for metric in metrics), key=len)
    steps = Steps(longest.steps[max(len(longest) - _WINDOW_ROWS - 1, 0)], longest.last_step)
    if len(longest) <= _WINDOW_ROWS:
        return View(steps, WHOLE_RUN)
    return View(steps, f"last {steps.last - steps.first:,} steps")


class Zoom:
    """A cursor on a series, and the steps around it that are in view."""

    def __init__(self, cursor: int | None = None, span: int | None = None) -> None:
        # None follows the newest data.
        self.cursor = cursor
        # How many steps are in view. None shows the whole run.
        self.span = span
        self._first = 0

    def row(self, series: SeriesView) -> int:
        if self.cursor is None:
            return len(series) - 1
        return series.nearest(self.cursor)

    def steps(self, whole: Steps) -> Steps:
        """The view moves no further than it takes to hold the cursor."""
        if self.span is None or self.span >= whole.last - whole.first:
            return whole
        cursor = self._cursor_in(whole)
        first = min(max(self._first, cursor - self.span), cursor)
        self._first = min(max(first, whole.first), whole.last - self.span)
        return Steps(self._first, self._first + self.span)

    def caption(self, whole: Steps) -> str:
        steps = self.steps(whole)
        if steps == whole:
            return WHOLE_RUN
        if self.cursor is None:
            return f"last {steps.last - steps.first:,}"
        return f"{steps.first:,}–{steps.last:,}"

    def jump(self, step: int) -> None:
        if self.span and not self._first <= step <= self._first + self.span:
            self._first = step - self.span // 2
        self.cursor = step

    def move(self, series: SeriesView, direction: int, steps: float) -> None:
        """By about so many steps, and at least one row."""
        row = self.row(series)
        target = series.nearest(series.steps[row] + direction * steps)
        if target == row:
            target += direction
        self.cursor = series.steps[min(max(target, 0), len(series) - 1)]

    def pan(self, series: SeriesView, whole: Steps, direction: int) -> None:
        first, last = self.steps(whole)
        self.move(series, direction, (last - first) / 2)
        self._first += direction * ((last - first) // 2)

    def scale(self, whole: Steps, factor: float) -> None:
        """Keeps the cursor where it is on the screen."""
        first, last = self.steps(whole)
        cursor = self._cursor_in(whole)
        span = max(round((last - first) * factor), _MIN_ZOOMED_STEPS)
        self._first = round(cursor - span * (cursor - first) / max(last - first, 1))
        self.span = span if span < whole.last - whole.first else None

    def _cursor_in(self, whole: Steps) -> int:
        return whole.last if self.cursor is None else self.cursor
