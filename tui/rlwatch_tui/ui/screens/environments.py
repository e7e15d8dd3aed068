"""Each environment or data source: its reward, ties, turns, aborts and tool errors."""

from collections.abc import Iterable, Mapping

from textual.widget import Widget

from rlwatch_tui.alerts.rules.environment_failure import EnvironmentFailure
from rlwatch_tui.alerts.rules.tool_errors import ToolErrors
from rlwatch_tui.runs.snapshot import Metric, Snapshot
from rlwatch_tui.store.gauges import Gauges
from rlwatch_tui.text.formatting import plain
from rlwatch_tui.trainers.work import Gauge
from rlwatch_tui.ui.keys import BACK, EVERYWHERE, entering, moving
from rlwatch_tui.ui.screens.base import ListScreen
from rlwatch_tui.ui.session import Place, Session
from rlwatch_tui.ui.widgets.charts import ChartGrid
from rlwatch_tui.ui.widgets.notes import Notes, Sentences
from rlwatch_tui.ui.widgets.table import BLANK_CELL, Column, Content, Entry, Listing, Spark, Table
from rlwatch_tui.views.charts.chart import Chart, Plot
from rlwatch_tui.views.charts.spans import whole_run
from rlwatch_tui.views.charts.traces import marks_for, trace_of, troubles_of
from rlwatch_tui.views.environments import HEADINGS, figure, rows_of

_BY_IMPORTANCE = (
    Gauge.REWARD,
    Gauge.TOOL_ERRORS,
    Gauge.ABORTED,
    Gauge.TURNS,
    Gauge.TIED,
    Gauge.TOOL_CALLS,
)
_NOTHING = "No environments, turns or tool calls are logged."
_ONLY_ONE = "For a row each, log env/NAME/reward, or a data_source with each rollout."
_MIN_HEIGHT_FOR_CHARTS = 18


class EnvironmentsScreen(ListScreen):
    KEYS = (
        *moving("environment"),
        entering("Inspect this environment's reward", "inspect"),
        BACK,
        *EVERYWHERE,
    )

    def __init__(self, session: Session, place: Place) -> None:
        super().__init__(session, place)
        in_trouble = {alert.metric for alert in self.run.alerts if alert.needs_attention}
        for name, gauges in self.run.workload.environments.items():
            if any(readings.key in in_trouble for readings in gauges.values()):
                self.chosen = name
        self._notes = Notes()
        self._table = Table()
        self._charts = ChartGrid()

    def widgets(self) -> Iterable[Widget]:
        return self._notes, self._table, self._charts

    def names(self) -> list[object]:
        return list(rows_of(self.run))

    def _charted(self) -> list[Metric]:
        rows = list(rows_of(self.run).values())
        gauges = rows[self.selected] if rows else {}
        metrics = (_metric(self.run, gauges, gauge) for gauge in _BY_IMPORTANCE)
        return sorted(filter(None, metrics), key=lambda metric: metric.is_constant)

    def here(self) -> Place:
        return Place(self.place.path, next((metric.key for metric in self._charted()), None))

    def action_enter(self) -> None:
        if self._charted():
            self.action_open("metric")

    def fill(self) -> None:
        run = self.run
        height = self.app.size.height
        rows = rows_of(run)
        firing = (alert for alert in run.alerts_by_urgency if alert.needs_attention)
        own = (each for each in firing if each.rule in (EnvironmentFailure.name, ToolErrors.name))
        notes = [(alert.wording.message, alert.severity.word) for alert in own][:1]
        if rows and not run.workload.environments:
            notes.append((_ONLY_ONE, "dim"))
        self._notes.show(Sentences(tuple(notes), height // 6))
        self._table.show(_listing(run, rows, self.selected))
        whole = whole_run(run.metrics)
        plots = (Plot((trace_of(run, metric, None),), whole) for metric in self._charted())
        self._charts.show(tuple(Chart(p, marks_for(run, p.traces[0].metric)) for p in plots))
        self._charts.display = bool(rows) and height >= _MIN_HEIGHT_FOR_CHARTS
        self._table.share_height(self._charts.display, height)


def _metric(run: Snapshot, gauges: Gauges, gauge: Gauge) -> Metric | None:
    readings = gauges.get(gauge)
    metric = run.by_key(readings.key) if readings else None
    if readings and metric and readings.factor == 1:
        return metric._replace(label=HEADINGS[gauge], is_fraction=gauge.is_share)
    return metric


def _listing(run: Snapshot, rows: Mapping[str, Gauges], selected: int) -> Listing:
    shown = [gauge for gauge in HEADINGS if any(gauge in gauges for gauges in rows.values())]
    columns = [Column("environment", Content.NAME, min_width=11, max_width=32)]
    for gauge in shown:
        columns.append(Column(HEADINGS[gauge], expendable=_BY_IMPORTANCE.index(gauge)))
    columns.append(Column("whole run", Content.PICTURE, 3, min_width=8, max_width=60))
    whole = whole_run(run.metrics)
    entries = []
    for name, gauges in rows.items():
        metrics = {gauge: _metric(run, gauges, gauge) for gauge in shown}
        in_trouble = {gauge for gauge, each in metrics.items() if each and troubles_of(run, each)}
        cells = ((figure(gauges, each), "warning" if each in in_trouble else "") for each in shown)
        reward = metrics.get(Gauge.REWARD)
        spark = Spark(reward, whole, troubles=troubles_of(run, reward)) if reward else BLANK_CELL
        entries.append(Entry(((plain(name), ""), *cells, spark), "!" if in_trouble else " "))
    note = "means of the latest rows" if entries else ""
    return Listing("environments", tuple(columns), tuple(entries), selected, note, _NOTHING)
