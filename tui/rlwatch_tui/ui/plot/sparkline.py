"""A metric in one line."""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise, product

from rlwatch_tui.ui.lines import Line, joined, overwritten
from rlwatch_tui.ui.plot.canvas import DOTS_ACROSS, DOTS_DOWN, Layer, paint
from rlwatch_tui.ui.plot.troubles import coloured
from rlwatch_tui.views.charts.chart import Trace
from rlwatch_tui.views.charts.columns import Steps, is_spiky, reduce, scale_for
from rlwatch_tui.views.charts.x_axis import XAxis

_NO_BAR = -1
_BROKEN = "⠉"


def sparkline(trace: Trace, steps: Steps, width: int, rows: int = 1) -> list[Line]:
    if width < 1:
        return [[]] * rows
    metric = trace.metric
    columns, broken = reduce(metric.series, steps, width * DOTS_ACROSS)
    scale = scale_for(metric, columns)
    spiky = is_spiky(metric)
    top = _heights(rows) - 0.01
    points = [
        (column.x, int(scale.position(column.high if spiky else column.mean) * top))
        for column in columns
    ]
    bars = _bars(points, width * DOTS_ACROSS)
    glyphs = _glyphs(rows)
    for before, column in pairwise(columns):
        if column.follows_gap:
            bars[before.x + 1 : column.x] = [_NO_BAR] * (column.x - before.x - 1)
    cells = [glyphs[pair] for pair in zip(bars[::2], bars[1::2], strict=True)]
    lines = [[("".join(row), trace.style)] for row in zip(*cells, strict=True)]
    for x in broken:
        marked = overwritten(lines[0], x // DOTS_ACROSS, (_BROKEN, "critical"))
        lines[0] = joined(span for span in marked if span[0])
    return coloured(lines, trace, steps, XAxis(*steps), width)


def _heights(rows: int) -> int:
    # The top dots stay empty, to keep a sparkline apart from the one above it.
    return rows * (DOTS_DOWN - 1)


def _bars(points: Sequence[tuple[int, int]], width: int) -> list[int]:
    """A height for each column of dots; between two rows, the straight line's."""
    bars = [_NO_BAR] * width
    for (x, y), (next_x, next_y) in pairwise(points):
        for between in range(x + 1, next_x):
            bars[between] = round(y + (next_y - y) * (between - x) / (next_x - x))
    for x, y in points:
        bars[x] = y
    return bars


@cache
def _glyphs(rows: int) -> dict[tuple[int, ...], tuple[str, ...]]:
    """Each cell that two bars can make, painted once: a plot for every sparkline is slow."""
    pairs = list(product(range(_NO_BAR, _heights(rows)), repeat=DOTS_ACROSS))
    bars = (height for pair in pairs for height in pair)
    dots = [(x, y) for x, height in enumerate(bars) for y in range(height + 1)]
    lines = paint([Layer("line", dots, joined=False)], len(pairs), rows)
    texts = ("".join(text for text, _ in line) for line in lines)
    return dict(zip(pairs, zip(*texts, strict=True), strict=True))
