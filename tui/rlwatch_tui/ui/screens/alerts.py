"""Every alert on a timeline, with its evidence and what to do."""

from collections.abc import Iterable

from textual.widget import Widget

from rlwatch_tui.alerts.alert import Alert
from rlwatch_tui.alerts.verdict.rollback import way_back
from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.ui.keys import (
    BACK,
    COMPLETIONS,
    EVERYWHERE,
    FIND,
    REWARDS,
    Key,
    entering,
    moving,
    scrolling,
)
from rlwatch_tui.ui.screens.base import ListScreen
from rlwatch_tui.ui.session import Place, Session
from rlwatch_tui.ui.widgets.alert_panel import alert_style
from rlwatch_tui.ui.widgets.prose import Page, Paragraph, Prose
from rlwatch_tui.ui.widgets.table import Column, Entry, Listing, Table, Timeline
from rlwatch_tui.views import labels
from rlwatch_tui.views.charts.columns import Steps
from rlwatch_tui.views.charts.spans import whole_run

_COLUMNS = (
    Column("", "word"),
    Column("", "name"),
    Column("", "word", expendable=1),
    Column("", "picture", expendable=2, least=10),
)


class AlertsScreen(ListScreen):
    KEYS = (
        *moving("alert"),
        entering("Open the chart at the onset", "chart"),
        Key(
            "Space",
            {"space": "acknowledge"},
            "Acknowledge this alert, or take that back",
            ("space", "acknowledge"),
        ),
        scrolling("details"),
        *(REWARDS, COMPLETIONS, FIND),
        BACK,
        *EVERYWHERE,
    )

    def __init__(self, session: Session, place: Place) -> None:
        super().__init__(session, place)
        cause = self.run.verdict.cause
        self.chosen = cause and cause.id
        self._table, self._details = Table(), Prose()

    def widgets(self) -> Iterable[Widget]:
        return self._table, self._details

    def _alerts(self) -> list[Alert]:
        return sorted(self.run.alerts, key=lambda alert: alert.onset_step)

    def _alert(self) -> Alert | None:
        alerts = self._alerts()
        return alerts[self.selected] if alerts else None

    def names(self) -> list[object]:
        return [alert.id for alert in self._alerts()]

    def here(self) -> Place:
        alert = self._alert()
        return Place(self.place.path, alert.metric, alert.onset_step) if alert else self.place

    def action_enter(self) -> None:
        if self._alert():
            self.action_open("metric")

    def action_move(self, by: int) -> None:
        super().action_move(by)
        self._details.scroll_by(-1000)

    def action_scroll(self, lines: int) -> None:
        self._details.scroll_by(lines)

    def action_acknowledge(self) -> None:
        if alert := self._alert():
            self.session.toggle_acknowledged(self.run, alert)
            self.update()

    def fill(self) -> None:
        run, alerts, alert = self.run, self._alerts(), self._alert()
        whole, acknowledged = whole_run(run.metrics), self.session.acknowledged_ids(run)
        entries = tuple(_entry(each, whole, each.id in acknowledged) for each in alerts)
        note = f"steps {whole.first:,}–{whole.last:,}"
        self._table.show(Listing("alerts", _COLUMNS, entries, self.selected, note, "None so far."))
        height = self.app.size.height
        self._table.styles.height = max(min(max(len(alerts) + 2, 6), height * 2 // 5), 1)
        paragraphs = [*(_details(run, alert) if alert else [Paragraph(run.verdict.summary)])]
        if run.unavailable:
            paragraphs += [Paragraph(""), Paragraph(labels.unchecked(run), "dim", "Unchecked")]
        if run.muted:
            paragraphs.append(Paragraph(", ".join(run.muted), "dim", "Muted"))
        title = alert.rule if alert else "verdict"
        self._details.show(
            Page(
                tuple(paragraphs),
                title,
                "acknowledged" if alert and alert.id in acknowledged else "",
            )
        )


def _entry(alert: Alert, whole: Steps, acknowledged: bool) -> Entry:
    style = "dim" if acknowledged else alert_style(alert)
    quiet = "" if alert.current and not acknowledged else "dim"
    timeline = Timeline(Steps(alert.onset_step, alert.last_step), whole, style)
    cells = ((labels.severity(alert), style), (alert.rule, quiet), (labels.span(alert), quiet))
    return Entry((*cells, timeline), "✓" if acknowledged else " ")


def _details(run: Snapshot, alert: Alert) -> Iterable[Paragraph]:
    verdict = run.verdict
    is_cause = verdict.cause is not None and verdict.cause.id == alert.id
    yield Paragraph(verdict.summary if is_cause else alert.wording.message, "strong")
    if verdict.cause and alert.id in verdict.effects:
        yield Paragraph(f"Likely an effect of {verdict.cause.rule}.", label="Cause")
    restart = verdict.way_back if is_cause or alert.id in verdict.effects else None
    if restart is None and alert.traits.go_back and not alert.wording.explained:
        restart = way_back(run.saved, alert.onset_step)
    if restart:
        yield Paragraph(restart, label="Restart")
    for index, advice in enumerate(verdict.advice if is_cause else alert.wording.advice):
        yield Paragraph(advice, label=" " if index else "Do", label_style="accent")
    if is_cause and verdict.cost:
        yield Paragraph(verdict.cost, label="Cost")
    history = [f"Began at step {alert.onset_step:,}"]
    history += [f"{severity.word} at {step:,}" for severity, step in alert.raised.items()]
    history += [f"resolved at {alert.resolved_step:,}"] if alert.resolved_step is not None else []
    yield Paragraph(f"{'; '.join(history)}.", label="History")
    yield Paragraph(alert.traits.meaning, label="Meaning")
