"""Bars of seconds, in which each phase has a colour and a fill of its own."""

from itertools import accumulate
from typing import NamedTuple

from rlwatch_tui.store.timing import Timing
from rlwatch_tui.text.formatting import fine_duration
from rlwatch_tui.ui.lines import Line, Span, boxed, joined, spread
from rlwatch_tui.ui.widgets.panel import Panel
from rlwatch_tui.views.charts.columns import Steps
from rlwatch_tui.views.timing import Stack, stacks

# For the longest phases in turn. The fills tell them apart without colour.
FILLS: tuple[Span, ...] = (("█", "run-0"), ("▓", "run-1"), ("▒", "run-2"), ("░", "run-3"))
OTHER_FILL: Span = (":", "run-4")
UNACCOUNTED_FILL: Span = ("·", "dim")
_LABEL_WIDTH = 7
# The frame, and the line of steps.
_EDGE_LINES = 3


class StepTimes(NamedTuple):
    timing: Timing
    steps: Steps


def fill_of(rank: int) -> Span:
    return FILLS[rank] if rank < len(FILLS) else OTHER_FILL


class StackedChart(Panel[StepTimes]):
    def draw(self, value: StepTimes, width: int, height: int) -> list[Line]:
        rows = height - _EDGE_LINES
        room = width - 2 - _LABEL_WIDTH
        columns = stacks(value.timing, value.steps, max(room, 1))
        top = max(column.total for column in columns)
        if rows < 1 or not top:
            return []
        body: list[Line] = []
        for row in reversed(range(rows)):
            label = fine_duration(top) if row == rows - 1 else "0" if row == 0 else ""
            level = top * (row + 0.5) / rows
            cells = joined(_fill_at(level, column, is_lowest=row == 0) for column in columns)
            body.append([(f"{label} ".rjust(_LABEL_WIDTH), "dim"), *cells])
        first: Line = [(" " * _LABEL_WIDTH + f"{value.steps.first:,}", "dim")]
        body.append(spread(first, [(f"{value.steps.last:,}", "dim")], width - 2))
        return boxed(body, width, [("a step, over the run", "strong")])


def _fill_at(level: float, column: Stack, is_lowest: bool) -> Span:
    if is_lowest:
        # A step shows, however short it is beside the longest.
        level = min(level, column.total / 2)
    for rank, reach in enumerate(accumulate(column.phases)):
        if level < reach:
            return fill_of(rank)
    return UNACCOUNTED_FILL if level < column.total else (" ", "")
