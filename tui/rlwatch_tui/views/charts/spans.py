"""The stretches of steps that charts show."""

from collections.abc import Iterable
from typing import NamedTuple

from rlwatch_tui.runs.snapshot import Metric
from rlwatch_tui.views.charts.columns import Steps

_WINDOW_ROWS = 100


class View(NamedTuple):
    steps: Steps
    caption: str


def whole_run(metrics: Iterable[Metric]) -> Steps:
    series = [metric.series for metric in metrics]
    first = min((each.steps[0] for each in series), default=0)
    last = max((each.last_step for each in series), default=0)
    return Steps(0 if first <= last // 10 else first, last)


def recent_window(metrics: Iterable[Metric]) -> View:
    longest = max((metric.series for metric in metrics), key=len)
    start, last = longest.steps[max(len(longest) - _WINDOW_ROWS - 1, 0)], longest.last_step
    whole = len(longest) <= _WINDOW_ROWS
    return View(Steps(start, last), "whole run" if whole else f"last {last - start:,} steps")
