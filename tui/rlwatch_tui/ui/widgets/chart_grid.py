"""As many charts as fit, on the page that holds the selected one."""

from rlwatch_tui.ui.lines import Line, side_by_side, split_evenly
from rlwatch_tui.ui.plot.chart import Chart, draw_chart
from rlwatch_tui.ui.widgets.panel import Panel

_CHART_WIDTH, _CHART_HEIGHT, _LEAST_CHART_HEIGHT = 40, 11, 6
_MOST_COLUMNS, _MOST_ROWS = 3, 4


def grid_shape(width: int, height: int) -> tuple[int, int]:
    columns = min(max(width // _CHART_WIDTH, 1), _MOST_COLUMNS)
    # Reward and KL together say more than either at twice the height.
    rows = max(height // _CHART_HEIGHT, 2 if height >= 2 * _LEAST_CHART_HEIGHT else 1)
    return columns, min(rows, _MOST_ROWS)


class ChartGrid(Panel[tuple[Chart, ...]]):
    def __init__(self) -> None:
        super().__init__()
        self._drawn: list[tuple[tuple[Chart, int, int], list[Line]]] = []

    def draw(self, value: tuple[Chart, ...], width: int, height: int) -> list[Line]:
        if not value:
            return []
        columns, rows = grid_shape(width, height)
        page_size = columns * rows
        selected = next((index for index, chart in enumerate(value) if chart.selected), 0)
        start = min(selected // page_size * page_size, max(len(value) - page_size, 0))
        page = value[start : start + page_size]
        columns = min(columns, -(-len(page) // rows))
        bands = [page[index : index + columns] for index in range(0, len(page), columns)]
        known, self._drawn = self._drawn, []
        lines: list[Line] = []
        for band, tall in zip(bands, split_evenly(height, len(bands)), strict=True):
            blocks = []
            for chart, wide in zip(band, split_evenly(width, len(band)), strict=True):
                wanted = (chart, wide, tall)
                block = next((old for key, old in known if key == wanted), None)
                blocks.append(block or draw_chart(*wanted))
                self._drawn.append((wanted, blocks[-1]))
            lines += side_by_side(blocks)
        return lines
