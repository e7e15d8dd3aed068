"""The alerts that matter most, one line each."""

from typing import NamedTuple

from rlwatch_tui.alerts.alert import Alert
from rlwatch_tui.ui.lines import GAP, Line, boxed, pad, shorten
from rlwatch_tui.ui.widgets.panel import Panel
from rlwatch_tui.views import labels

_MIN_BRIEF_WIDTH = 14


class Digest(NamedTuple):
    alerts: tuple[Alert, ...]
    acknowledged: frozenset[str]
    max_rows: int
    # What to say when there are no alerts.
    empty: str


class AlertPanel(Panel[Digest]):
    fits_content = True

    def index_at(self, x: int, y: int) -> int | None:
        return 0

    def draw(self, value: Digest, width: int, height: int) -> list[Line]:
        def unacknowledged_first(alert: Alert) -> tuple[object, ...]:
            return alert.id in value.acknowledged, alert.urgency

        shown = sorted(value.alerts, key=unacknowledged_first)[: value.max_rows]
        rows = _rows(shown, value.acknowledged, width - 4)
        if not rows:
            rows = [[(shorten(value.empty, width - 4), "dim")]]
        hidden = len(value.alerts) - len(shown)
        footnote = f"{hidden} more" if hidden else ""
        return boxed([[GAP, *row] for row in rows], width, [("alerts", "strong")], "", footnote)


def alert_styles(alert: Alert, is_acknowledged: bool) -> tuple[str, str]:
    """The style of an alert's severity, and that of the rest of its row."""
    if is_acknowledged:
        return "dim", "dim"
    return labels.alert_style(alert), "" if alert.current else "dim"


def _rows(alerts: list[Alert], acknowledged: frozenset[str], width: int) -> list[Line]:
    if not alerts:
        return []
    cells = [labels.alert_cells(alert) for alert in alerts]
    severity_width, rule_width, span_width = (
        max(map(len, column)) for column in zip(*cells, strict=True)
    )
    gap = 2 if severity_width + rule_width + span_width + 4 <= width else 1
    span_room = width - severity_width - rule_width - 2 * gap
    brief_room = span_room - span_width - gap
    rows = []
    for alert, (severity, rule, span) in zip(alerts, cells, strict=True):
        severity_style, style = alert_styles(alert, alert.id in acknowledged)
        row: Line = [
            (pad(severity, severity_width + gap), severity_style),
            (shorten(pad(rule, rule_width), width - severity_width - gap), style),
        ]
        if span_width > span_room:
            span = f"{alert.onset_step:,}"
        if len(span) <= span_room:
            row.append((" " * gap + pad(span, min(span_width, span_room)), style))
        if brief_room >= _MIN_BRIEF_WIDTH:
            row.append((" " * gap + shorten(alert.wording.brief, brief_room), style))
        rows.append(row)
    return rows
