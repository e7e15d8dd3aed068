"""Several runs on the same charts."""

from collections.abc import Iterable

from textual.widget import Widget

from rlwatch_tui import phrases
from rlwatch_tui.snapshot import Metric, Snapshot
from rlwatch_tui.text import count
from rlwatch_tui.ui.keys import ABOUT_A_RUN, BACK, EVERYWHERE, Key, moving
from rlwatch_tui.ui.lines import shorten_name
from rlwatch_tui.ui.marks import run_style
from rlwatch_tui.ui.plot.chart import Chart
from rlwatch_tui.ui.plot.plot import Plot, Trace
from rlwatch_tui.ui.screens.base import ListScreen
from rlwatch_tui.ui.session import Place, Session
from rlwatch_tui.ui.spans import whole_run
from rlwatch_tui.ui.widgets.chart_grid import ChartGrid
from rlwatch_tui.ui.widgets.readout import Readout, Values
from rlwatch_tui.ui.widgets.run_header import Heading

_LONGEST_NAME = 24


class CompareScreen(ListScreen):
    KEYS = (
        *moving("metric"),
        Key("Enter", {"enter,right,l": "enter"}, "Inspect this metric", ("enter", "inspect")),
        ABOUT_A_RUN[-1],
        BACK,
        *EVERYWHERE,
    )

    def __init__(self, session: Session, place: Place) -> None:
        super().__init__(session, place)
        self._legend, self._charts = Readout(), ChartGrid()

    def widgets(self) -> Iterable[Widget]:
        return self._legend, self._charts

    def _runs(self) -> list[Snapshot]:
        return [self.session.run(path) for path in (self.place.path, *self.place.others)]

    def _metrics(self) -> tuple[Metric, ...]:
        return self.session.metrics(self.run)

    def names(self) -> list[object]:
        return [metric.key for metric in self._metrics()]

    def here(self) -> Place:
        metrics = self._metrics()
        return self.place._replace(metric=metrics[self.selected].key if metrics else None)

    def heading(self) -> Heading:
        hint = () if self.place.others else ("mark more runs with space",)
        return Heading(f"{count(len(self._runs()), 'run')} overlaid", "", None, hint)

    def action_enter(self) -> None:
        self.action_open("metric")

    def fill(self) -> None:
        runs, metrics, selected = self._runs(), self._metrics(), self.selected
        whole = whole_run(metric for run in runs for metric in run.metrics)

        def traces(metric: Metric) -> tuple[Trace, ...]:
            twins = enumerate(run.twin_of(metric) for run in runs)
            return tuple(Trace(twin, run_style(index)) for index, twin in twins if twin)

        self._charts.show(
            tuple(
                Chart(Plot(traces(metric), whole, raw=False), selected=index == selected)
                for index, metric in enumerate(metrics)
            )
        )
        legend = []
        for index, run in enumerate(runs):
            twin = run.twin_of(metrics[selected]) if metrics else None
            name = f"━━ {shorten_name(run.name, _LONGEST_NAME)} "
            legend.append(
                ((name, run_style(index)), (phrases.latest(twin) if twin else "not logged", ""))
            )
        a_line = max(self.app.size.width // (max(len(item[0][0]) for item in legend) + 10), 1)
        self._legend.show(Values((tuple(legend),), (-(-len(legend) // a_line),)))
