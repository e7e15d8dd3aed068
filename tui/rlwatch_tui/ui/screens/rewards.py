"""Every reward function side by side."""

from collections.abc import Iterable

from textual.widget import Widget

from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.text.formatting import number
from rlwatch_tui.ui.keys import (
    ALERTS,
    BACK,
    COMPLETIONS,
    EVERYWHERE,
    FIND,
    X_AXIS,
    entering,
    moving,
)
from rlwatch_tui.ui.screens.base import ListScreen
from rlwatch_tui.ui.session import Place, Session
from rlwatch_tui.ui.widgets.chart_grid import ChartGrid
from rlwatch_tui.ui.widgets.table import Column, Entry, Listing, Spark, Table
from rlwatch_tui.views.charts.chart import Chart, Plot, Trace
from rlwatch_tui.views.charts.columns import Steps
from rlwatch_tui.views.charts.marks import marks_for
from rlwatch_tui.views.charts.spans import whole_run
from rlwatch_tui.views.charts.spending import spent
from rlwatch_tui.views.charts.traces import trace_of
from rlwatch_tui.views.charts.x_axis import Unit
from rlwatch_tui.views.reward_parts import Part, reward_metrics, reward_parts

_COLUMNS = (
    Column("function", "name", least=10, most=32),
    Column("now"),
    Column("trend", "word"),
    Column("from start", expendable=2),
    Column("from best", expendable=4),
    Column("spread", expendable=3),
    Column("whole run", "picture", expendable=1, least=8, most=60),
)
_ARROWS = {"rising": "↗ ", "falling": "↘ "}
_MOODS = {"rising": "ok", "rose": "ok", "falling": "warning", "fell": "warning"}
_CHARTS_FROM = 16


class RewardsScreen(ListScreen):
    KEYS = (
        *moving("function"),
        entering("Inspect this function", "inspect"),
        X_AXIS,
        *(ALERTS, COMPLETIONS, FIND),
        BACK,
        *EVERYWHERE,
    )

    def __init__(self, session: Session, place: Place) -> None:
        super().__init__(session, place)
        self._table, self._charts = Table(), ChartGrid()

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
        run, height, selected = self.run, self.app.size.height, self.selected
        parts, whole = reward_parts(run), whole_run(run.metrics)
        unit = self.unit
        traces = [_trace(run, part, unit) for part in parts]
        entries = tuple(
            _entry(part, whole, trace) for part, trace in zip(parts, traces, strict=True)
        )
        note = "only the total is logged" if len(parts) == 1 else "means of the latest rows"
        self._table.show(
            Listing("rewards", _COLUMNS, entries, selected, note, "No reward is logged.")
        )
        self._charts.display = bool(parts) and height >= _CHARTS_FROM
        self._table.styles.height = (
            min(max(len(parts) + 3, 6), height // 2 - 1) if self._charts.display else "1fr"
        )
        self._charts.show(
            tuple(
                Chart(Plot((trace,), whole, unit=unit), marks_for(run, trace.metric), i == selected)
                for i, trace in enumerate(traces)
            )
        )


def _trace(run: Snapshot, part: Part, unit: Unit) -> Trace:
    trace = trace_of(run, part.metric, spent(run, unit))
    return trace._replace(style="warning") if part.is_dead and not trace.troubles else trace


def _entry(part: Part, whole: Steps, trace: Trace) -> Entry:
    def shown(value: float | None, signed: bool = False) -> str:
        return "–" if value is None else "+" * (signed and value > 0) + number(value)

    mood = "warning" if part.is_dead else _MOODS.get(part.trend, "dim")
    return Entry(
        (
            ("total" if part.metric.role else part.metric.label, ""),
            (shown(part.level), ""),
            (_ARROWS.get(part.trend, "  ") + part.trend, mood),
            (shown(part.change, signed=True), ""),
            (shown(part.below_best), ""),
            (shown(part.spread), ""),
            Spark(part.metric, whole, trace.style, trace.troubles),
        )
    )
