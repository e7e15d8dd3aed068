"""The theme that the stylesheet draws on, and the filter behind `--ascii`."""

from dataclasses import replace

from rich.segment import Segment
from textual.color import Color
from textual.filter import LineFilter
from textual.theme import BUILTIN_THEMES

from rlwatch_tui.ascii import to_ascii

# The terminal's own sixteen colours on its own background: whoever chose those made them
# readable together, on a light or a dark screen, and they need nothing of tmux or SSH.
TERMINAL_THEME = replace(
    BUILTIN_THEMES["ansi-dark"], name="terminal", primary="ansi_cyan", accent="ansi_cyan"
)


class AsciiFilter(LineFilter):
    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [Segment(to_ascii(text), style, control) for text, style, control in segments]
