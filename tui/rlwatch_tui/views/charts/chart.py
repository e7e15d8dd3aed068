"""A chart as plain values, which any front end can draw."""

from typing import NamedTuple

from rlwatch_tui.runs.snapshot import Metric
from rlwatch_tui.views.charts.columns import Steps

# How many runs can be told apart by colour when they are overlaid.
RUN_STYLES = 6


class Trace(NamedTuple):
    metric: Metric
    style: str = "line"
    # A character put on the line, to tell it from others without colour.
    tag: str = ""


class Plot(NamedTuple):
    """The first trace is the chart's own; the others are laid over it."""

    traces: tuple[Trace, ...]
    steps: Steps
    # None leaves these to the data. Smoothing is in columns of dots to either side.
    log: bool | None = None
    smoothing: int | None = None
    raw: bool = True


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
