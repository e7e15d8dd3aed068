"""Every alert on a timeline, with its evidence and what to do."""

from collections.abc import Iterable

from textual.widget import Widget

from rlwatch_tui.alerts.alert import Alert
from rlwatch_tui.alerts.liveness.checks import HALTS
from rlwatch_tui.runs.snapshot import EarlierAlert, Snapshot
from rlwatch_tui.ui.keys import BACK, EVERYWHERE, FIND, KEEP, STOP, Key, entering, moving, scrolling
from rlwatch_tui.ui.screens.base import ListScreen
from rlwatch_tui.ui.session import Place, Session
from rlwatch_tui.ui.widgets.prose import Page, Paragraph, Prose
from rlwatch_tui.ui.widgets.table import (
    MIN_FRAMED_HEIGHT,
    Column,
    Content,
    Entry,
    Listing,
    Table,
    Timeline,
)
from rlwatch_tui.views import labels
from rlwatch_tui.views.alert_details import (
    ADVICE_LABEL,
    AlertDetails,
    alert_details,
    earlier_alert_details,
)
from rlwatch_tui.views.charts.columns import Steps
from rlwatch_tui.views.charts.spans import whole_run

_COLUMNS = (
    Column("", Content.WORD),
    Column("", Content.NAME),
    Column("", Content.WORD, expendable=1),
    Column("", Content.PICTURE, expendable=2, min_width=10),
)


class AlertsScreen(ListScreen):
    KEYS = (
        *moving("alert"),
        entering("Open the chart at the onset, or the log at a crash", "chart"),
        Key(
            "Space",
            {"space": "acknowledge"},
            "Acknowledge this alert, or take that back",
            ("space", "acknowledge"),
        ),
        KEEP._replace(hint=None),
        STOP._replace(hint=None),
        scrolling("details"),
        FIND,
        BACK,
        *EVERYWHERE,
    )

    def __init__(self, session: Session, place: Place) -> None:
        super().__init__(session, place)
        cause = self.run.verdict.cause
        self.chosen = cause and cause.id
        self._table = Table()
        self._details = Prose()

    def widgets(self) -> Iterable[Widget]:
        return self._table, self._details

    def _alerts(self) -> list[Alert]:
        return sorted(self.run.alerts, key=lambda alert: alert.onset_step)

    def _alert(self) -> Alert | None:
        """None if an abandoned attempt's is selected."""
        alerts = self._alerts()
        return alerts[self.selected] if self.selected < len(alerts) else None

    def _earlier_alert(self) -> EarlierAlert | None:
        """These are listed after the current attempt's."""
        earlier = self.run.judgement.earlier_alerts
        index = self.selected - len(self.run.alerts)
        return earlier[index] if 0 <= index < len(earlier) else None

    def names(self) -> list[object]:
        # Two attempts can have alerts with the same id.
        earlier = range(len(self.run.judgement.earlier_alerts))
        return [*(alert.id for alert in self._alerts()), *earlier]

    def here(self) -> Place:
        if earlier := self._earlier_alert():
            # The charts no longer hold its rows.
            return Place(self.place.path, earlier.alert.metric, earlier.resumed_at)
        alert = self._alert()
        return Place(self.place.path, alert.metric, alert.onset_step) if alert else self.place

    def action_enter(self) -> None:
        if alert := self._alert():
            self.action_open("log" if alert.rule in HALTS else "metric")
        elif self._earlier_alert():
            self.action_open("metric")

    def action_move(self, by: int) -> None:
        super().action_move(by)
        self._details.scroll_to_top()

    def action_scroll(self, lines: int) -> None:
        self._details.scroll_by(lines)

    def action_acknowledge(self) -> None:
        if alert := self._alert():
            self.session.toggle_acknowledged(self.run, alert)
            self.update()

    def fill(self) -> None:
        run = self.run
        earlier = [each.alert for each in run.judgement.earlier_alerts]
        first, last = whole_run(run.metrics)
        whole = Steps(first, max([last, *(alert.last_step for alert in earlier)]))
        acknowledged = self.session.acknowledged_ids(run)
        entries = tuple(_entry(each, whole, each.id in acknowledged) for each in self._alerts())
        entries += tuple(_earlier_entry(alert, whole) for alert in earlier)
        note = f"steps {whole.first:,}–{whole.last:,}"
        self._table.show(Listing("alerts", _COLUMNS, entries, self.selected, note, "None so far."))
        # It has a frame and no headings, and leaves most of the screen to the details.
        wanted = max(len(entries) + 2, MIN_FRAMED_HEIGHT)
        self._table.styles.height = max(min(wanted, self.app.size.height * 2 // 5), 1)
        if alert := self._alert():
            note = "acknowledged" if alert.id in acknowledged else ""
            page = Page(
                (*_details(alert_details(run, alert)), *_rules_not_run(run)), alert.rule, note
            )
        elif chosen := self._earlier_alert():
            details = _details(earlier_alert_details(chosen))
            page = Page((*details, *_rules_not_run(run)), chosen.alert.rule, "earlier attempt")
        else:
            page = Page((Paragraph(run.verdict.summary), *_rules_not_run(run)), "verdict")
        self._details.show(page)


def _rules_not_run(run: Snapshot) -> Iterable[Paragraph]:
    if run.judgement.unavailable:
        yield Paragraph("")
        yield Paragraph(labels.unchecked(run), "dim", "Unchecked")
    if run.judgement.muted:
        yield Paragraph(", ".join(run.judgement.muted), "dim", "Muted")


def _entry(alert: Alert, whole: Steps, acknowledged: bool) -> Entry:
    style = "dim" if acknowledged else labels.alert_style(alert)
    quiet = "" if alert.current and not acknowledged else "dim"
    timeline = Timeline(Steps(alert.onset_step, alert.last_step), whole, style)
    cells = zip(labels.alert_cells(alert), (style, quiet, quiet), strict=True)
    return Entry((*cells, timeline), "✓" if acknowledged else " ")


def _earlier_entry(alert: Alert, whole: Steps) -> Entry:
    timeline = Timeline(Steps(alert.onset_step, alert.last_step), whole, "dim")
    cells = ("earlier", alert.rule, labels.span(alert))
    return Entry((*((text, "dim") for text in cells), timeline), " ")


def _details(details: AlertDetails) -> Iterable[Paragraph]:
    yield Paragraph(details.message, "strong")
    for label, texts in details.sections.items():
        style = "accent" if label == ADVICE_LABEL else "dim"
        for index, text in enumerate(texts):
            yield Paragraph(text, label=" " if index else label, label_style=style)
