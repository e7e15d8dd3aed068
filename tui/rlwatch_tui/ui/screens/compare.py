"""Several runs on the same charts."""

import math
from collections.abc import Iterable

from textual.widget import Widget

from rlwatch_tui.runs.snapshot import Metric
from rlwatch_tui.text.formatting import count
from rlwatch_tui.ui.keys import BACK, EVERYWHERE, FIND, X_AXIS, entering, moving
from rlwatch_tui.ui.lines import shorten_name
from rlwatch_tui.ui.screens.base import ListScreen
from rlwatch_tui.ui.session import Place, Session
from rlwatch_tui.ui.widgets.charts import ChartGrid
from rlwatch_tui.ui.widgets.notes import Flow, Item, Readout
from rlwatch_tui.ui.widgets.run_header import Heading
from rlwatch_tui.views import labels
from rlwatch_tui.views.charts.chart import Chart, Plot
from rlwatch_tui.views.charts.spans import whole_run
from rlwatch_tui.views.charts.traces import legend_name, overlaid, run_style

_MAX_NAME_LENGTH = 28
# In the legend, what a value and the gaps around it usually take.
_VALUE_WIDTH = 10


class CompareScreen(ListScreen):
    KEYS = (
        *moving("metric"),
        entering("Inspect this metric", "inspect"),
        X_AXIS,
        FIND,
        BACK,
        *EVERYWHERE,
    )

    def __init__(self, session: Session, place: Place) -> None:
        super().__init__(session, place)
        self._legend = Readout()
        self._charts = ChartGrid()

    def widgets(self) -> Iterable[Widget]:
        return self._legend, self._charts

    def _metrics(self) -> tuple[Metric, ...]:
        return self.session.metrics(self.run)

    def names(self) -> list[object]:
        return [metric.key for metric in self._metrics()]

    def here(self) -> Place:
        metrics = self._metrics()
        return self.place._replace(metric=metrics[self.selected].key if metrics else None)

    def heading(self) -> Heading:
        hint = () if self.place.others else ("mark more runs with space",)
        return Heading(f"{count(len(self.runs_here), 'run')} overlaid", facts=hint)

    def action_enter(self) -> None:
        self.action_open("metric")

    def fill(self) -> None:
        runs = self.runs_here
        metrics = self._metrics()
        selected = self.selected
        whole = whole_run(metric for run in runs for metric in run.metrics)
        unit = self.unit
        charts = []
        for index, metric in enumerate(metrics):
            plot = Plot(overlaid(runs, metric, unit), whole, raw=False, unit=unit)
            charts.append(Chart(plot, selected=index == selected))
        self._charts.show(tuple(charts))
        self._legend.show([self._latest_values(metrics[selected] if metrics else None)])

    def _latest_values(self, metric: Metric | None) -> Flow:
        items: list[Item] = []
        name_width = 0
        for index, run in enumerate(self.runs_here):
            name = f"{shorten_name(legend_name(index, run), _MAX_NAME_LENGTH)} "
            name_width = max(name_width, len(name))
            twin = metric and run.twin_of(metric)
            value = labels.latest(twin) if twin else "not logged"
            items.append(((name, run_style(index)), (value, "")))
        items_per_line = max(self.app.size.width // (name_width + _VALUE_WIDTH), 1)
        return Flow(tuple(items), math.ceil(len(items) / items_per_line))
