"""The verdict, with as much of the advice as there is room for."""

from typing import NamedTuple

from rlwatch_tui.alerts.verdict.verdict import Health
from rlwatch_tui.ui.lines import GAP, Line, wrap
from rlwatch_tui.ui.widgets.panel import Panel

# From this width, the text is indented to stand beside the badge.
_MIN_WIDTH_FOR_INDENT = 64


class Statement(NamedTuple):
    health: Health
    summary: str
    advice: tuple[str, ...]
    notices: tuple[str, ...]
    max_lines: int
    hint: str | None = None
    # Advice that cannot wait. The summary is cut to make room for it.
    urgent: str | None = None


class VerdictBar(Panel[Statement]):
    fits_content = True

    def draw(self, value: Statement, width: int, height: int) -> list[Line]:
        badge = f" {value.health.name} "
        indent = len(badge) + 1 if width >= _MIN_WIDTH_FOR_INDENT else 0
        room = width - indent - 2
        notices = [line for notice in value.notices[:2] for line in wrap(notice, room - 2, 2)]
        notices = notices[: value.max_lines // 2]
        max_lines = value.max_lines - len(notices)
        urgent = wrap(value.urgent or "", room - 2, max_lines // 2)
        lines = _summary(value, badge, indent, room, max_lines - len(urgent))
        lines += _marked("→", urgent, indent, "accent", "")
        for suggestion in value.advice:
            wrapped = wrap(suggestion, room - 2)
            if len(lines) + len(wrapped) <= max_lines:
                lines += _marked("→", wrapped, indent, "accent", "")
        lines += _marked("!", notices, indent, "warning", "warning")
        hint = wrap(value.hint or "", room)
        if len(lines) + len(hint) <= value.max_lines:
            lines += [[(" " * (indent + 1), ""), (text, "dim")] for text in hint]
        return lines


def _summary(value: Statement, badge: str, indent: int, room: int, max_lines: int) -> list[Line]:
    style = "strong" if value.health > Health.OK else ""
    # In a narrow pane the text runs on under the badge, which a stand-in word makes room for.
    stand_in = "" if indent else "_" * len(badge) + " "
    first, *rest = wrap(stand_in + value.summary, room, max_lines) or [""]
    opening = first[len(stand_in) :]
    lines: list[Line] = [[GAP, (badge, f"badge-{value.health.word}"), GAP, (opening, style)]]
    lines += [[(" " * (indent + 1), ""), (text, style)] for text in rest]
    return lines


def _marked(mark: str, texts: list[str], indent: int, mark_style: str, style: str) -> list[Line]:
    """The mark stands before the first line only."""
    lines: list[Line] = []
    for text in texts:
        lines.append([(" " * (indent + 1), ""), (mark, mark_style), GAP, (text, style)])
        mark = " "
    return lines
