"""A chart as plain values, which any front end can draw."""

from typing import NamedTuple

from rlwatch_tui.runs.snapshot import Metric
from rlwatch_tui.store.series import SeriesView
from rlwatch_tui.views.charts.columns import Steps
from rlwatch_tui.views.charts.x_axis import Unit, XAxis, amount_at

# How many runs can be told apart by colour when they are overlaid.
RUN_STYLES = 6
CHECKPOINT = "┴"
RESUME = "◆"
ONSET = "▲"


class Trouble(NamedTuple):
    """The steps over which a line takes an alert's colour."""

    first: int
    # None if it goes on.
    last: int | None
    style: str


class Trace(NamedTuple):
    metric: Metric
    style: str = "line"
    # A character put on the line, to tell it from others without colour.
    tag: str = ""
    # The worst comes last.
    troubles: tuple[Trouble, ...] = ()
    # What its run had spent by each step, if the plot does not count in steps.
    spent: SeriesView | None = None
    # What its value at the cursor is called.
    name: str = ""


class Plot(NamedTuple):
    """The first trace is the chart's own; the others are laid over it."""

    traces: tuple[Trace, ...]
    steps: Steps
    # None leaves these to the data. Smoothing is in columns of dots to either side.
    log: bool | None = None
    smoothing: int | None = None
    # Whether the first trace's raw values are drawn behind its line.
    raw: bool = True
    unit: Unit = Unit.STEPS
    # For an amount like free disk, whose tiny changes would otherwise fill the chart.
    from_zero: bool = False

    @property
    def x_axis(self) -> XAxis:
        """Wide enough for every trace, and placing the steps of the first."""
        ends = [amount_at(trace.spent, step) for trace in self.traces for step in self.steps]
        return XAxis(min(ends), max(ends), self.unit, self.traces[0].spent)


class Mark(NamedTuple):
    """A symbol at a step, and a heavier line from there to `through`."""

    step: int
    symbol: str
    style: str
    through: int | None = None


class Chart(NamedTuple):
    plot: Plot
    marks: tuple[Mark, ...] = ()
    selected: bool = False
    caption: str = ""
    cursor: int | None = None
    # Off beside a mean of many rows, which one row would seem to contradict.
    shows_latest: bool = True
