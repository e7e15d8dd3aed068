"""As many charts as fit, on the page that holds the selected one."""

from textual.geometry import Region

from rlwatch_tui.ui.lines import Line, side_by_side, split_evenly
from rlwatch_tui.ui.plot.chart import draw_chart
from rlwatch_tui.ui.widgets.panel import Panel
from rlwatch_tui.views.charts.chart import Chart

_CHART_WIDTH, _CHART_HEIGHT, _LEAST_CHART_HEIGHT = 40, 11, 5
_MOST_COLUMNS, _MOST_ROWS = 3, 4


class ChartGrid(Panel[tuple[Chart, ...]]):
    def __init__(self) -> None:
        super().__init__()
        self._regions: dict[int, Region] = {}

    def draw(self, value: tuple[Chart, ...], width: int, height: int) -> list[Line]:
        self._regions = {}
        if not value:
            return []
        columns = min(max(width // _CHART_WIDTH, 1), _MOST_COLUMNS)
        # Two charts together say more than either at twice the height.
        rows = min(
            max(height // _CHART_HEIGHT, 1 + (height >= 2 * _LEAST_CHART_HEIGHT)), _MOST_ROWS
        )
        size = columns * rows
        selected = next((index for index, chart in enumerate(value) if chart.selected), 0)
        start = min(selected // size * size, max(len(value) - size, 0))
        page = range(start, min(start + size, len(value)))
        columns = min(columns, -(-len(page) // rows))
        bands = [page[index : index + columns] for index in range(0, len(page), columns)]
        lines: list[Line] = []
        names = tuple(value[index].plot.traces[0].metric.label for index in page)
        for band, tall in zip(bands, split_evenly(height, len(bands)), strict=True):
            blocks, x = [], 0
            for index, wide in zip(band, split_evenly(width, len(band)), strict=True):
                blocks.append(draw_chart(value[index], wide, tall, names))
                self._regions[index] = Region(x, len(lines), wide, tall)
                x += wide
            lines += side_by_side(blocks)
        return lines

    def index_at(self, x: int, y: int) -> int | None:
        return next(
            (index for index, region in self._regions.items() if region.contains(x, y)), None
        )
