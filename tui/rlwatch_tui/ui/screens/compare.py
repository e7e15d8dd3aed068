"""Several runs on the same charts."""

from collections.abc import Iterable

from textual.widget import Widget

from rlwatch_tui.runs.snapshot import Metric
from rlwatch_tui.text.formatting import count
from rlwatch_tui.ui.keys import BACK, EVERYWHERE, FIND, X_AXIS, entering, moving
from rlwatch_tui.ui.lines import shorten_name
from rlwatch_tui.ui.screens.base import ListScreen
from rlwatch_tui.ui.session import Place, Session
from rlwatch_tui.ui.widgets.chart_grid import ChartGrid
from rlwatch_tui.ui.widgets.readout import Flow, Readout
from rlwatch_tui.ui.widgets.run_header import Heading
from rlwatch_tui.views import labels
from rlwatch_tui.views.charts.chart import Chart, Plot
from rlwatch_tui.views.charts.marks import run_style
from rlwatch_tui.views.charts.spans import whole_run
from rlwatch_tui.views.charts.traces import legend_name, overlaid

_LONGEST_NAME = 28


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
        self._legend, self._charts = Readout(), ChartGrid()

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
        return Heading(f"{count(len(self.runs_here), 'run')} overlaid", "", None, hint)

    def action_enter(self) -> None:
        self.action_open("metric")

    def fill(self) -> None:
        runs, metrics, selected = self.runs_here, self._metrics(), self.selected
        whole = whole_run(metric for run in runs for metric in run.metrics)
        unit = self.unit
        lines = (tuple(trace for _, trace in overlaid(runs, metric, unit)) for metric in metrics)
        self._charts.show(
            tuple(
                Chart(Plot(traces, whole, raw=False, unit=unit), selected=index == selected)
                for index, traces in enumerate(lines)
            )
        )
        legend = []
        for index, run in enumerate(runs):
            twin = run.twin_of(metrics[selected]) if metrics else None
            name = f"{shorten_name(legend_name(index, run), _LONGEST_NAME)} "
            legend.append(
                ((name, run_style(index)), (labels.latest(twin) if twin else "not logged", ""))
            )
        a_line = max(self.app.size.width // (max(len(item[0][0]) for item in legend) + 10), 1)
        self._legend.show([Flow(tuple(legend), -(-len(legend) // a_line))])
