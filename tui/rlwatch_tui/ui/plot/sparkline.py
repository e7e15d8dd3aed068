"""A metric in one line."""

from functools import lru_cache

from rlwatch_tui.snapshot import Metric
from rlwatch_tui.ui.lines import Line
from rlwatch_tui.ui.plot.canvas import DOTS_ACROSS, DOTS_DOWN, Layer, paint
from rlwatch_tui.ui.plot.columns import Steps, is_spiky, reduce, scale_for

_Points = tuple[tuple[int, int], ...]


def sparkline(metric: Metric, steps: Steps, width: int, style: str, rows: int = 1) -> list[Line]:
    columns, broken = reduce(metric.series, steps, width * DOTS_ACROSS)
    scale = scale_for(metric, columns)
    # With more than one row, the top dots stay empty to keep neighbours apart.
    heights = rows * DOTS_DOWN - (2 if rows > 1 else 0)
    values = (column.high if is_spiky(metric) else column.mean for column in columns)
    points = tuple(
        (column.x, int(scale.position(value) * (heights - 0.01)))
        for column, value in zip(columns, values, strict=True)
    )
    return _draw(points, tuple((x, heights - 1) for x in broken), width, rows, style)


@lru_cache(maxsize=256)
def _draw(points: _Points, broken: _Points, width: int, rows: int, style: str) -> list[Line]:
    layers = [Layer(style, points, filled=True), Layer("critical", broken, joined=False)]
    return paint(layers, width, rows)
