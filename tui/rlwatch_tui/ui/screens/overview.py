"""The first screen: is the run going, is it learning, and if not, since when."""

import time
from collections.abc import Iterable
from typing import NamedTuple

from textual.containers import Container
from textual.widget import Widget

from rlwatch_tui.alerts.liveness.checks import State
from rlwatch_tui.runs.snapshot import Metric, Snapshot
from rlwatch_tui.trainers.roles import Role
from rlwatch_tui.ui.keys import (
    ABOUT_A_RUN,
    BACK,
    EVERYWHERE,
    LOG,
    MACHINE,
    PROMPTS,
    SETTINGS,
    STOP,
    X_AXIS,
    Key,
    entering,
    moving,
)
from rlwatch_tui.ui.screens.base import ListScreen
from rlwatch_tui.ui.session import Place, Session
from rlwatch_tui.ui.widgets.alert_panel import AlertPanel, Digest
from rlwatch_tui.ui.widgets.chart_grid import ChartGrid
from rlwatch_tui.ui.widgets.metric_list import MetricList, Metrics
from rlwatch_tui.ui.widgets.placeholder import Placeholder, Situation
from rlwatch_tui.ui.widgets.readout import Flow, Readout
from rlwatch_tui.ui.widgets.run_header import Heading
from rlwatch_tui.ui.widgets.verdict_bar import Statement, VerdictBar
from rlwatch_tui.views import labels
from rlwatch_tui.views.charts.chart import Chart, Plot
from rlwatch_tui.views.charts.marks import marks_for
from rlwatch_tui.views.charts.spans import View, recent_window, whole_run
from rlwatch_tui.views.charts.spending import spent
from rlwatch_tui.views.charts.traces import trace_of
from rlwatch_tui.views.machine import machine_summary

_EXPECTED_ROLES = (Role.KL, Role.TIED, Role.ENTROPY)
_ALL_ADVICE_FROM = 36
_MACHINE_FROM = 12


class _Shape(NamedTuple):
    """How a pane of some size is shared out."""

    name: str
    charts: bool
    verdict_lines: int
    alert_rows: int

    @classmethod
    def of(cls, width: int, height: int) -> "_Shape":
        if height < 15:
            return cls("strip", False, min(max((height + 1) // 3, 1), 4), 0)
        if width < 64:
            return cls("side", height >= 30, height // 3, 2 if height < 30 else 4)
        return cls("full", True, max(min(height // 4 - 1, 8), 3), max(height // 7, 1))


class OverviewScreen(ListScreen):
    KEYS = (
        *moving("metric"),
        entering("Inspect this metric", "inspect"),
        *ABOUT_A_RUN,
        *(SETTINGS, PROMPTS, LOG, MACHINE, STOP),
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
        self._verdict, self._placeholder = VerdictBar(), Placeholder()
        self._charts, self._list, self._alerts = ChartGrid(), MetricList(), AlertPanel()
        self._machine = Readout()
        self._body = Container(self._charts, self._list, id="body")

    @property
    def keys(self) -> tuple[Key, ...]:
        return tuple(key for key in self.KEYS if key is not BACK or len(self.session.runs) > 1)

    def widgets(self) -> Iterable[Widget]:
        return self._verdict, self._placeholder, self._body, self._alerts, self._machine

    def heading(self) -> Heading:
        return Heading.of(self.run, time.time())

    def names(self) -> list[object]:
        return [metric.key for metric in self.session.metrics(self.run)]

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

    def _metric(self) -> Metric | None:
        metrics = self.session.metrics(self.run)
        return metrics[self.selected] if metrics else None

    def fill(self) -> None:
        run, (width, height) = self.run, self.app.size
        shape = _Shape.of(width, height)
        if not self.has_class(shape.name):
            self.set_classes(shape.name)
        has_data = bool(run.metrics)
        self._verdict.display = self._body.display = has_data
        self._placeholder.display = not has_data
        self._charts.display = shape.charts
        self._alerts.display = has_data and shape.alert_rows > 0
        facts = machine_summary(run)
        self._machine.display = bool(facts) and height >= _MACHINE_FROM
        self._machine.show(
            [
                Flow(
                    tuple(
                        ((fact, "warning" if fact == run.host.notice else "dim"),) for fact in facts
                    )
                )
            ]
        )
        if not has_data:
            self._placeholder.show(Situation.of(run, self.session.notices))
            return
        problems = (labels.notice(run, problem) for problem in run.problems)
        notices = (*self.session.notices, *problems, *self.session.misspelt_pins(run))
        verdict, roomy = run.verdict, height >= _ALL_ADVICE_FROM
        advice = tuple(filter(None, (verdict.way_back, *verdict.advice[: None if roomy else 1])))
        hint = (
            "L shows its traceback."
            if run.state is State.CRASHED and run.logs.consoles and not run.liveness.has_vanished
            else None
        )
        hint = hint or (verdict.cost if roomy else None) or labels.freshness_hint(run)
        self._verdict.show(
            Statement(run.health, verdict.summary, advice, notices, shape.verdict_lines, hint)
        )
        acknowledged = self.session.acknowledged_ids(run)
        self._alerts.show(
            Digest(run.alerts, acknowledged, shape.alert_rows, labels.without_alerts(run))
        )
        self._show_metrics(run, shape)

    def _show_metrics(self, run: Snapshot, shape: _Shape) -> None:
        metrics, selected = self.session.metrics(run), self.selected
        views = (View(whole_run(metrics), "whole run"), recent_window(metrics))
        for_charts, for_list = reversed(views) if self._charts_recent else views
        unit = self.unit
        spending = spent(run, unit)
        traces = tuple(trace_of(run, metric, spending) for metric in metrics)
        caption = for_charts.caption if self._charts_recent else ""
        self._charts.show(
            tuple(
                Chart(
                    Plot((trace,), for_charts.steps, unit=unit),
                    marks_for(run, trace.metric),
                    index == selected,
                    caption,
                )
                for index, trace in enumerate(traces)
            )
        )
        absent = [role.label for role in _EXPECTED_ROLES if not run.metric(role)]
        footnote = f"no {', '.join(absent)} logged" if absent and run.metric(Role.REWARD) else ""
        pinned = sum(self.session.pin_rank(metric) is not None for metric in metrics)
        self._list.show(
            Metrics(traces, selected, pinned, *for_list, footnote, shape.name != "strip")
        )
