"""A cursor on a series, and the stretch of steps around it that a chart shows."""

from dataclasses import dataclass

from rlwatch_tui.store.series import SeriesView
from rlwatch_tui.views.charts.columns import Steps

_LEAST_SPAN = 10


@dataclass
class Zoom:
    # None follows the newest data.
    cursor: int | None = None
    # None shows the whole run.
    span: int | None = None
    _first: int = 0

    def row(self, series: SeriesView) -> int:
        return len(series) - 1 if self.cursor is None else series.nearest(self.cursor)

    def steps(self, whole: Steps) -> Steps:
        if self.span is None or self.span >= whole.last - whole.first:
            return whole
        cursor = whole.last if self.cursor is None else self.cursor
        first = min(max(self._first, cursor - self.span), cursor)
        self._first = min(max(first, whole.first), whole.last - self.span)
        return Steps(self._first, self._first + self.span)

    def caption(self, whole: Steps) -> str:
        first, last = steps = self.steps(whole)
        if steps == whole:
            return "whole run"
        return f"last {last - first:,}" if self.cursor is None else f"{first:,}–{last:,}"

    def jump(self, step: int) -> None:
        if self.span and not self._first <= step <= self._first + self.span:
            self._first = step - self.span // 2
        self.cursor = step

    def move(self, series: SeriesView, direction: int, steps: float) -> None:
        """By about so many steps, and at least one row."""
        row = self.row(series)
        target = series.nearest(series.steps[row] + direction * steps)
        target = row + direction if target == row else target
        self.cursor = series.steps[min(max(target, 0), len(series) - 1)]

    def pan(self, series: SeriesView, whole: Steps, direction: int) -> None:
        first, last = self.steps(whole)
        self.move(series, direction, (last - first) / 2)
        self._first += direction * ((last - first) // 2)

    def scale(self, whole: Steps, factor: float) -> None:
        """Keeps the cursor where it is on the screen."""
        first, last = self.steps(whole)
        cursor = whole.last if self.cursor is None else self.cursor
        span = max(round((last - first) * factor), _LEAST_SPAN)
        self._first = round(cursor - span * (cursor - first) / max(last - first, 1))
        self.span = span if span < whole.last - whole.first else None
