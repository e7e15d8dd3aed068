"""A single chart that fills its space."""

from rlwatch_tui.ui.lines import Line
from rlwatch_tui.ui.plot.chart import draw_chart, step_at
from rlwatch_tui.ui.widgets.panel import Panel
from rlwatch_tui.views.charts.chart import Chart


class OneChart(Panel[Chart]):
    def draw(self, value: Chart, width: int, height: int) -> list[Line]:
        return draw_chart(value, width, height)

    def index_at(self, x: int, y: int) -> int | None:
        step = step_at(self.value, x, *self.size) if self.value else None
        return None if step is None else round(step)
