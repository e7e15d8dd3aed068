"""What a search has found in the whole run: its share over the steps, and what it earns."""

from typing import NamedTuple

from rlwatch_tui.runs.snapshot import Metric
from rlwatch_tui.ui.lines import GAP, Line, shorten, wrap
from rlwatch_tui.ui.plot.sparkline import sparkline
from rlwatch_tui.ui.widgets.panel import Panel
from rlwatch_tui.views.charts.chart import Trace
from rlwatch_tui.views.charts.columns import Steps
from rlwatch_tui.views.matches import Matches

_MIN_SPARK_WIDTH = 8
_MAX_SPARK_WIDTH = 60
_MIN_HEIGHT_FOR_TALL_SPARK = 30
_MIN_HEIGHT_FOR_FIGURES = 10


class Found(NamedTuple):
    status: str
    has_failed: bool
    matches: Matches | None
    screen_height: int


class SearchSummary(Panel[Found]):
    fits_content = True

    def draw(self, value: Found, width: int, height: int) -> list[Line]:
        style = "warning" if value.has_failed else "accent"
        status = wrap(value.status, width - 2, 2)
        lines: list[Line] = [[GAP, (line, style)] for line in status]
        matches = value.matches
        if matches is None or value.screen_height < _MIN_HEIGHT_FOR_FIGURES:
            return lines
        if matches.matching and len(matches.shares) > 1:
            rows = 2 if value.screen_height >= _MIN_HEIGHT_FOR_TALL_SPARK else 1
            lines += _shares(matches, width - 2, rows)
        return lines + [[GAP, (line, "")] for line in wrap(matches.sentence, width - 2, 2)]


def _shares(matches: Matches, width: int, rows: int) -> list[Line]:
    shares = matches.shares
    steps = Steps(shares.steps[0], shares.last_step)
    before = f"step {steps.first:,} "
    after = f" {steps.last:,}  "
    room = min(width - len(before) - len(after) - len(matches.ends), _MAX_SPARK_WIDTH)
    if room < _MIN_SPARK_WIDTH:
        return [[GAP, (shorten(matches.ends, width), "")]]
    trace = Trace(Metric("", "", shares, is_fraction=True))
    *upper, lowest = sparkline(trace, steps, room, rows)
    return [
        *([GAP, (" " * len(before), ""), *line] for line in upper),
        [GAP, (before, "dim"), *lowest, (after, "dim"), (matches.ends, "")],
    ]
