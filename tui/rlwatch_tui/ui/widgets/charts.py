"""One chart that fills its space, and a grid of as many as fit."""

import math

from textual.geometry import Region

from rlwatch_tui.ui.lines import Line, side_by_side, split_evenly
from rlwatch_tui.ui.plot.chart import draw_chart, step_at
from rlwatch_tui.ui.widgets.panel import Panel
from rlwatch_tui.views.charts.chart import Chart

_CHART_WIDTH = 40
_CHART_HEIGHT = 11
_MIN_CHART_HEIGHT = 5
_MAX_COLUMNS = 3
_MAX_ROWS = 4


class OneChart(Panel[Chart]):
    def draw(self, value: Chart, width: int, height: int) -> list[Line]:
        return draw_chart(value, width, height)

    def index_at(self, x: int, y: int) -> int | None:
        """The step under the mouse."""
        if self.value is None:
            return None
        return step_at(self.value, x, *self.size)


class ChartGrid(Panel[tuple[Chart, ...]]):
    """It shows the page that holds the selected chart."""

    def __init__(self) -> None:
        super().__init__()
        self._regions: dict[int, Region] = {}

    def draw(self, value: tuple[Chart, ...], width: int, height: int) -> list[Line]:
        self._regions = {}
        if not value:
            return []
        rows = _rows_of_page(value, width, height)
        names = tuple(value[index].plot.traces[0].metric.label for row in rows for index in row)
        lines: list[Line] = []
        for row, row_height in zip(rows, split_evenly(height, len(rows)), strict=True):
            blocks = []
            x = 0
            for index, chart_width in zip(row, split_evenly(width, len(row)), strict=True):
                blocks.append(draw_chart(value[index], chart_width, row_height, names))
                self._regions[index] = Region(x, len(lines), chart_width, row_height)
                x += chart_width
            lines += side_by_side(blocks)
        return lines

    def index_at(self, x: int, y: int) -> int | None:
        for index, region in self._regions.items():
            if region.contains(x, y):
                return index
        return None


def _rows_of_page(charts: tuple[Chart, ...], width: int, height: int) -> list[range]:
    """The indexes of the charts to show, row by row."""
    columns = min(max(width // _CHART_WIDTH, 1), _MAX_COLUMNS)
    # Two charts together say more than either at twice the height.
    min_rows = 2 if height >= 2 * _MIN_CHART_HEIGHT else 1
    rows = min(max(height // _CHART_HEIGHT, min_rows), _MAX_ROWS)
    page_size = columns * rows
    selected = next((index for index, chart in enumerate(charts) if chart.selected), 0)
    start = min(selected // page_size * page_size, max(len(charts) - page_size, 0))
    page = range(start, min(start + page_size, len(charts)))
    columns = min(columns, math.ceil(len(page) / rows))
    return [page[index : index + columns] for index in range(0, len(page), columns)]
