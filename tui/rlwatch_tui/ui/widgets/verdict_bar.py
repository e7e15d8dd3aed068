"""The verdict, with as much of the advice as there is room for."""

from typing import NamedTuple

from rlwatch_tui.alerts.verdict.verdict import Health
from rlwatch_tui.ui.lines import GAP, Line, wrap
from rlwatch_tui.ui.widgets.panel import Panel

_HANGING_FROM = 64


class Statement(NamedTuple):
    health: Health
    summary: str
    advice: tuple[str, ...]
    notices: tuple[str, ...]
    most_lines: int
    hint: str | None = None


class VerdictBar(Panel[Statement]):
    fits_content = True

    def draw(self, value: Statement, width: int, height: int) -> list[Line]:
        badge = f" {value.health.name} "
        indent = len(badge) + 1 if width >= _HANGING_FROM else 0
        room = width - indent - 2
        notices = [line for notice in value.notices[:2] for line in wrap(notice, room - 2, 2)]
        notices = notices[: value.most_lines // 2]
        most = value.most_lines - len(notices)
        style = "strong" if value.health > Health.OK else ""
        # In a narrow pane the text runs on under the badge, which a stand-in word makes room for.
        stand_in = "" if indent else "_" * len(badge) + " "
        texts = wrap(stand_in + value.summary, room, most)
        lines: list[Line] = [[(" " * (indent + 1), ""), (text, style)] for text in texts]
        opening = texts[0][len(stand_in) :] if texts else ""
        lines[:1] = [[GAP, (badge, f"badge-{value.health.word}"), GAP, (opening, style)]]
        for suggestion in value.advice:
            wrapped = wrap(suggestion, room - 2)
            if len(lines) + len(wrapped) <= most:
                lines += _marked("→", wrapped, indent, "accent", "")
        lines += _marked("!", notices, indent, "warning", "warning")
        hint = wrap(value.hint or "", room)
        if len(lines) + len(hint) <= value.most_lines:
            lines += [[(" " * (indent + 1), ""), (text, "dim")] for text in hint]
        return lines


def _marked(mark: str, texts: list[str], indent: int, mark_style: str, style: str) -> list[Line]:
    return [
        [(" " * (indent + 1), ""), (" " if index else mark, mark_style), GAP, (text, style)]
        for index, text in enumerate(texts)
    ]
