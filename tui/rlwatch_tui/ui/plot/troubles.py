"""Colours a drawn line over the steps that an alert covers."""

from collections.abc import Sequence

from rlwatch_tui.ui.lines import Line
from rlwatch_tui.ui.plot.canvas import cell_of
from rlwatch_tui.views.charts.chart import Trace
from rlwatch_tui.views.charts.columns import Steps
from rlwatch_tui.views.charts.x_axis import XAxis


def coloured(
    lines: Sequence[Line], trace: Trace, steps: Steps, axis: XAxis, width: int
) -> list[Line]:
    """Done after drawing: lines drawn one over another would wipe out each other's dots."""
    styles = {trace.style, *(trouble.style for trouble in trace.troubles)}
    for first, last, style in trace.troubles:
        if first <= steps.last and (last is None or last >= steps.first):
            start = cell_of(axis, first, width)
            end = width if last is None else cell_of(axis, last, width) + 1
            lines = [_restyled(line, start, end, styles, style) for line in lines]
    return list(lines)


def _restyled(line: Line, start: int, end: int, old: set[str], new: str) -> Line:
    spans = []
    stop = 0
    for text, style in line:
        at = stop
        stop += len(text)
        # Red stays red: it may be a mark for NaN.
        if stop <= start or at >= end or style not in old or style == "critical":
            spans.append((text, style))
        else:
            left = max(start - at, 0)
            right = end - at
            parts = ((text[:left], style), (text[left:right], new), (text[right:], style))
            spans += [part for part in parts if part[0]]
    return spans
