"""The inks (named text styles) and themes of the stylesheet, and the filter behind `--ascii`."""

from dataclasses import replace

from rich.segment import Segment
from textual.color import Color
from textual.filter import LineFilter
from textual.theme import BUILTIN_THEMES, Theme

from rlwatch_tui.text.ascii import to_ascii
from rlwatch_tui.views.charts.chart import RUN_STYLES

_INKS = (
    *"accent border dim key line raw selected strong title cursor current match".split(),
    *"ok info warning critical badge-unknown badge-ok badge-warning badge-critical".split(),
    *(f"run-{index}" for index in range(RUN_STYLES)),
)
# The stylesheet's classes for spans. They belong to the app: working them out again for every
# widget would slow each screen that opens.
INK_CLASSES = {f"ink-{name}" for name in _INKS}


def _theme(base: str, name: str, primary: str, others: tuple[str, ...]) -> Theme:
    """`others` colour the runs that are overlaid; amber and red are kept for alerts."""
    theme = BUILTIN_THEMES[base]
    runs = {f"run-{index}": colour for index, colour in enumerate((primary, *others))}
    return replace(theme, name=name, primary=primary, variables={**theme.variables, **runs})


_ANSI = ("ansi_magenta", "ansi_green", "ansi_blue", "ansi_default", "ansi_bright_magenta")
THEMES = {
    # The terminal's own sixteen colours on its own background: whoever chose those made them
    # readable together, on a light or a dark screen, and they need nothing of tmux or SSH.
    "terminal": _theme("ansi-dark", "terminal", "ansi_cyan", _ANSI),
    "dark": replace(
        _theme(
            "textual-dark",
            "dark",
            "#5fd7d7",
            ("#d787ff", "#87d787", "#5f87ff", "#e4e4e4", "#ff87d7"),
        ),
        error="#ff5f5f",
    ),
    "light": replace(
        _theme(
            "textual-light",
            "light",
            "#005f87",
            ("#af00af", "#008700", "#5f5fff", "#303030", "#d7005f"),
        ),
        background="#ffffff",
        warning="#af5f00",
        error="#d70000",
        success="#008700",
    ),
}


class AsciiFilter(LineFilter):
    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [Segment(to_ascii(text), style, control) for text, style, control in segments]
