"""The first screen: is the run going, is it learning, and if not, since when."""

import time
from collections.abc import Iterable
from typing import NamedTuple

from textual.containers import Container
from textual.widget import Widget

from rlwatch_tui.alerts.liveness.checks import State
from rlwatch_tui.runs.snapshot import Metric, Snapshot
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.ui.keys import BACK, EVERYWHERE, FIND, KEEP, STOP, X_AXIS, Key, entering, moving
from rlwatch_tui.ui.screens.base import ListScreen
from rlwatch_tui.ui.session import Place, Session
from rlwatch_tui.ui.widgets.alert_panel import AlertPanel, Digest
from rlwatch_tui.ui.widgets.charts import ChartGrid
from rlwatch_tui.ui.widgets.metric_list import MetricList, Metrics
from rlwatch_tui.ui.widgets.notes import Flow, Item, Readout
from rlwatch_tui.ui.widgets.placeholder import Placeholder, Situation
from rlwatch_tui.ui.widgets.run_header import Heading
from rlwatch_tui.ui.widgets.verdict_bar import Statement, VerdictBar
from rlwatch_tui.views import labels
from rlwatch_tui.views.charts.chart import Chart, Plot
from rlwatch_tui.views.charts.spans import View, recent_window, whole_run
from rlwatch_tui.views.charts.spending import spent
from rlwatch_tui.views.charts.traces import marks_for, trace_of
from rlwatch_tui.views.machine import machine_summary

_EXPECTED_ROLES = (Role.KL, Role.TIED, Role.ENTROPY)
_MIN_HEIGHT_FOR_ALL_ADVICE = 36
_MIN_HEIGHT_FOR_MACHINE = 12


class _Shape(NamedTuple):
    """How a pane of some size is shared out."""

    # Its class in the stylesheet.
    name: str
    has_charts: bool
    verdict_lines: int
    alert_rows: int

    @classmethod
    def of(cls, width: int, height: int) -> "_Shape":
        if height < 15:
            verdict_lines = min(max((height + 1) // 3, 1), 4)
            return cls("strip", has_charts=False, verdict_lines=verdict_lines, alert_rows=0)
        if width < 64 and height < 30:
            return cls("side", has_charts=False, verdict_lines=height // 3, alert_rows=2)
        if width < 64:
            return cls("side", has_charts=True, verdict_lines=height // 3, alert_rows=4)
        verdict_lines = min(max(height // 4 - 1, 3), 8)
        return cls("full", has_charts=True, verdict_lines=verdict_lines, alert_rows=height // 7)


class OverviewScreen(ListScreen):
    KEYS = (
        *moving("metric"),
        entering("Inspect this metric", "inspect"),
        FIND,
        KEEP,
        STOP,
        Key(
            "w",
            {"w": "swap_window"},
            "Swap the recent window and the whole run between charts and sparklines",
            ("w", "window"),
        ),
        X_AXIS,
        Key("Space", {"space": "pin"}, "Pin this metric to the top, or unpin it"),
        BACK,
        *EVERYWHERE,
    )

    def __init__(self, session: Session, place: Place) -> None:
        super().__init__(session, place)
        self._charts_recent = False
        self._verdict = VerdictBar()
        self._placeholder = Placeholder()
        self._charts = ChartGrid()
        self._list = MetricList()
        self._alerts = AlertPanel()
        self._machine = Readout()
        self._body = Container(self._charts, self._list, id="body")

    @property
    def keys(self) -> tuple[Key, ...]:
        keys = [key for key in self.KEYS if key is not BACK or self.session.has_table]
        # A narrow footer shows only the first keys.
        checkpoint = self.run.last_good_checkpoint
        is_named = self.run.verdict.way_back is not None and self.run.saved.still_saving
        if checkpoint and is_named and not checkpoint.kept_copy:
            keys.sort(key=lambda key: key is not KEEP)
        return tuple(keys)

    def widgets(self) -> Iterable[Widget]:
        return self._verdict, self._placeholder, self._body, self._alerts, self._machine

    def heading(self) -> Heading:
        return Heading.of(self.run, time.time())

    def names(self) -> list[object]:
        return [metric.key for metric in self._metrics()]

    def here(self) -> Place:
        metric = self._metric()
        return Place(self.place.path, metric.key if metric else None)

    def action_open(self, name: str) -> None:
        cause = self.run.verdict.cause
        onset = cause.onset_step if cause and name == "completions" else None
        self.session.open(name, self.here()._replace(step=onset))

    def action_enter(self) -> None:
        if self._metric():
            self.action_open("metric")

    def action_pin(self) -> None:
        if metric := self._metric():
            self.chosen = metric.key
            self.session.toggle_pin(metric)
            self.update()

    def action_swap_window(self) -> None:
        self._charts_recent = not self._charts_recent
        self.update()

    def clicked(self, panel: Widget, index: int) -> None:
        if panel is self._alerts:
            self.action_open("alerts")
        else:
            super().clicked(panel, index)

    def _metrics(self) -> tuple[Metric, ...]:
        return self.session.main_metrics(self.run)

    def _metric(self) -> Metric | None:
        metrics = self._metrics()
        return metrics[self.selected] if metrics else None

    def fill(self) -> None:
        run = self.run
        shape = _Shape.of(*self.app.size)
        if not self.has_class(shape.name):
            self.set_classes(shape.name)
        has_data = bool(run.metrics)
        has_alerts = bool(run.alerts or labels.earlier_incident(run))
        self._verdict.display = has_data
        self._body.display = has_data
        self._placeholder.display = not has_data
        self._charts.display = shape.has_charts
        self._alerts.display = has_data and shape.alert_rows > 0 and has_alerts
        if has_data:
            # The verdict comes first, so that it is current even if the rest fails.
            self._verdict.show(self._statement(run, shape))
            acknowledged = self.session.acknowledged_ids(run)
            self._alerts.show(
                Digest(run.alerts, acknowledged, shape.alert_rows, labels.without_alerts(run))
            )
            self._show_metrics(run, shape)
        else:
            self._placeholder.show(Situation.of(run, self.session.notices))
        self._show_machine(run)

    def _statement(self, run: Snapshot, shape: _Shape) -> Statement:
        problems = (labels.notice(run, problem) for problem in run.problems)
        notices = (*self.session.notices, *problems, *self.session.misspelt_pins(run))
        verdict = run.verdict
        is_roomy = self.app.size.height >= _MIN_HEIGHT_FOR_ALL_ADVICE
        advice = verdict.advice if is_roomy else verdict.advice[:1]
        urgent = None
        checkpoint = run.last_good_checkpoint
        if checkpoint and run.saved.is_in_danger(checkpoint.step):
            urgent = verdict.way_back
        elif verdict.way_back:
            advice = (verdict.way_back, *advice)
        hint = _hint(run, is_roomy)
        return Statement(
            run.health, verdict.summary, advice, notices, shape.verdict_lines, hint, urgent
        )

    def _show_machine(self, run: Snapshot) -> None:
        items: list[Item] = []
        for fact in machine_summary(run):
            style = "warning" if fact == run.host.notice else "dim"
            items.append(((fact, style),))
        self._machine.display = bool(items) and self.app.size.height >= _MIN_HEIGHT_FOR_MACHINE
        self._machine.show([Flow(tuple(items))])

    def _show_metrics(self, run: Snapshot, shape: _Shape) -> None:
        metrics = self._metrics()
        selected = self.selected
        whole = View(whole_run(metrics), "whole run")
        recent = recent_window(metrics)
        # Without charts, the sparklines must show what the verdict speaks of.
        if self._charts_recent == shape.has_charts:
            for_charts = recent
            for_list = whole
        else:
            for_charts = whole._replace(caption="")
            for_list = recent
        unit = self.unit
        spending = spent(run, unit)
        traces = tuple(trace_of(run, metric, spending) for metric in metrics)
        charts = []
        for index, trace in enumerate(traces):
            plot = Plot((trace,), for_charts.steps, unit=unit)
            marks = marks_for(run, trace.metric)
            charts.append(Chart(plot, marks, index == selected, for_charts.caption))
        self._charts.show(tuple(charts))
        pinned = sum(self.session.pin_rank(metric) is not None for metric in metrics)
        is_framed = shape.name != "strip"
        left_out = len(run.metrics) - len(metrics)
        footnote = f"{left_out} more in /" if left_out else _absent_roles(run)
        self._list.show(Metrics(traces, selected, pinned, *for_list, footnote, is_framed))


def _hint(run: Snapshot, is_roomy: bool) -> str | None:
    if run.state is State.CRASHED and run.logs.consoles and not run.liveness.has_vanished:
        return "L shows its traceback."
    if is_roomy and run.verdict.cost:
        return run.verdict.cost
    return labels.freshness_hint(run)


def _absent_roles(run: Snapshot) -> str:
    absent = [role.label for role in _EXPECTED_ROLES if not run.metric(role)]
    if absent and run.metric(Role.REWARD):
        return f"no {', '.join(absent)} logged"
    return ""
