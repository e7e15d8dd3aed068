"""The alerts that matter most, one line each."""

from typing import NamedTuple

from rlwatch_tui.alerts.alert import Alert
from rlwatch_tui.ui.lines import GAP, Line, boxed, pad, shorten
from rlwatch_tui.ui.widgets.panel import Panel
from rlwatch_tui.views import labels

_LEAST_BRIEF = 14


class Digest(NamedTuple):
    alerts: tuple[Alert, ...]
    acknowledged: frozenset[str]
    most_rows: int
    # What to say when there are no alerts.
    calm: str


class AlertPanel(Panel[Digest]):
    fits_content = True

    def index_at(self, x: int, y: int) -> int | None:
        return 0

    def draw(self, value: Digest, width: int, height: int) -> list[Line]:
        alerts = sorted(value.alerts, key=lambda a: (a.id in value.acknowledged, a.urgency))
        shown = alerts[: value.most_rows]
        rows = _rows(shown, value.acknowledged, width - 4) or [
            [(shorten(value.calm, width - 4), "dim")]
        ]
        hidden = len(alerts) - len(shown)
        return boxed(
            [[GAP, *row] for row in rows],
            width,
            [("alerts", "strong")],
            footnote=f"{hidden} more" if hidden else "",
        )


def _rows(alerts: list[Alert], acknowledged: frozenset[str], width: int) -> list[Line]:
    cells = [labels.alert_cells(alert) for alert in alerts]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    gap = 2 if sum(widths) + 4 <= width else 1
    rows = []
    for alert, (severity, rule, span) in zip(alerts, cells, strict=True):
        seen = alert.id in acknowledged
        quiet = "" if alert.current and not seen else "dim"
        row: Line = [
            (pad(severity, widths[0] + gap), "dim" if seen else labels.alert_style(alert)),
            (shorten(pad(rule, widths[1]), width - widths[0] - gap), quiet),
        ]
        room = width - widths[0] - widths[1] - 2 * gap
        span = span if widths[2] <= room else f"{alert.onset_step:,}"
        if len(span) <= room:
            row.append((" " * gap + pad(span, min(widths[2], room)), quiet))
        room -= widths[2] + gap
        if room >= _LEAST_BRIEF:
            row.append((" " * gap + shorten(alert.wording.brief, room), quiet))
        rows.append(row)
    return rows
