"""Every reward function side by side."""

from collections.abc import Iterable

from textual.widget import Widget

from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.text.formatting import number
from rlwatch_tui.ui.keys import BACK, EVERYWHERE, FIND, X_AXIS, entering, moving
from rlwatch_tui.ui.screens.base import ListScreen
from rlwatch_tui.ui.session import Place, Session
from rlwatch_tui.ui.widgets.charts import ChartGrid
from rlwatch_tui.ui.widgets.table import Column, Content, Entry, Listing, Spark, Table
from rlwatch_tui.views.charts.chart import Chart, Plot, Trace
from rlwatch_tui.views.charts.columns import Steps
from rlwatch_tui.views.charts.spans import whole_run
from rlwatch_tui.views.charts.spending import spent
from rlwatch_tui.views.charts.traces import marks_for, trace_of
from rlwatch_tui.views.charts.x_axis import Unit
from rlwatch_tui.views.reward_parts import Part, reward_metrics, reward_parts

_COLUMNS = (
    Column("function", Content.NAME, min_width=10, max_width=32),
    Column("now"),
    Column("trend", Content.WORD),
    Column("from start", expendable=2),
    Column("from best", expendable=4),
    Column("spread", expendable=3),
    Column("whole run", Content.PICTURE, expendable=1, min_width=8, max_width=60),
)
_ARROWS = {"rising": "↗ ", "falling": "↘ "}
_TREND_STYLES = {"rising": "ok", "rose": "ok", "falling": "warning", "fell": "warning"}
_MIN_HEIGHT_FOR_CHARTS = 16


class RewardsScreen(ListScreen):
    KEYS = (
        *moving("function"),
        entering("Inspect this function", "inspect"),
        X_AXIS,
        FIND,
        BACK,
        *EVERYWHERE,
    )

    def __init__(self, session: Session, place: Place) -> None:
        super().__init__(session, place)
        self._table = Table()
        self._charts = ChartGrid()

    def widgets(self) -> Iterable[Widget]:
        return self._table, self._charts

    def names(self) -> list[object]:
        return [metric.key for metric in reward_metrics(self.run)]

    def here(self) -> Place:
        names = self.names()
        return self.place._replace(metric=str(names[self.selected])) if names else self.place

    def action_enter(self) -> None:
        if self.names():
            self.action_open("metric")

    def fill(self) -> None:
        run = self.run
        height = self.app.size.height
        selected = self.selected
        unit = self.unit
        whole = whole_run(run.metrics)
        entries = []
        charts = []
        for index, part in enumerate(reward_parts(run)):
            trace = _trace(run, part, unit)
            entries.append(_entry(part, whole, trace))
            plot = Plot((trace,), whole, unit=unit)
            charts.append(Chart(plot, marks_for(run, trace.metric), selected=index == selected))
        note = "only the total is logged" if len(entries) == 1 else "means of the latest rows"
        self._table.show(
            Listing("rewards", _COLUMNS, tuple(entries), selected, note, "No reward is logged.")
        )
        self._charts.display = bool(charts) and height >= _MIN_HEIGHT_FOR_CHARTS
        self._table.share_height(self._charts.display, height)
        self._charts.show(tuple(charts))


def _trace(run: Snapshot, part: Part, unit: Unit) -> Trace:
    trace = trace_of(run, part.metric, spent(run, unit))
    if part.is_dead and not trace.troubles:
        return trace._replace(style="warning")
    return trace


def _amount(value: float | None) -> str:
    return "–" if value is None else number(value)


def _entry(part: Part, whole: Steps, trace: Trace) -> Entry:
    change = _amount(part.change)
    if part.change is not None and part.change > 0:
        change = f"+{change}"
    trend_style = "warning" if part.is_dead else _TREND_STYLES.get(part.trend, "dim")
    return Entry(
        (
            ("total" if part.metric.role else part.metric.label, ""),
            (_amount(part.level), ""),
            (_ARROWS.get(part.trend, "  ") + part.trend, trend_style),
            (change, ""),
            (_amount(part.below_best), ""),
            (_amount(part.spread), ""),
            Spark(part.metric, whole, trace.style, trace.troubles),
        )
    )
