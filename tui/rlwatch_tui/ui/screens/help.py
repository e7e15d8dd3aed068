"""The keys, and how to read the charts."""

from collections.abc import Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import VerticalScroll
from textual.screen import Screen

from rlwatch_tui.ui.keys import Key, bindings, hints
from rlwatch_tui.ui.lines import GAP, Line, pad, wrap
from rlwatch_tui.ui.widgets.key_hints import KeyHints
from rlwatch_tui.ui.widgets.panel import Panel

_KEYS = (
    Key("↑ ↓ j k", {"up,k": "scroll(-1)", "down,j": "scroll(1)"}, "Scroll", ("↑↓", "scroll")),
    Key("Esc", {"escape,question_mark,f1": "dismiss"}, "Close the help", ("esc", "back")),
    Key("q", {"q": "app.quit"}, "Quit", ("q", "quit")),
)
# A sample, its style, and what it means.
Entry = tuple[str, str, str]
Sections = tuple[tuple[str, tuple[Entry, ...]], ...]

_LEGEND: Sections = (
    (
        "Charts",
        (
            ("⠤⠔⠒⠉", "line", "The smoothed value, over the dim range of the raw values"),
            ("▲━━━", "warning", "An alert's onset, and the steps that it covers"),
            ("┴", "accent", "A checkpoint on disk"),
            ("⠉⠉⠉⠉", "critical", "Along the top: NaN or infinity"),
        ),
    ),
    (
        "Alerts (in capitals while they fire)",
        (
            ("critical", "critical", "The run is not learning, or is being damaged"),
            ("warning", "warning", "Compute is being wasted, or trouble is building"),
            ("info", "info", "Worth knowing; nothing to do"),
        ),
    ),
)


class _HelpText(Panel[Sections]):
    fits_content = True

    def draw(self, value: Sections, width: int, height: int) -> list[Line]:
        column = max(len(sample) for _, entries in value for sample, _, _ in entries) + 2
        lines: list[Line] = []
        for heading, entries in value:
            lines += [[GAP, (text, "title")] for text in wrap(heading, width - 2)]
            for sample, style, meaning in entries:
                for index, text in enumerate(wrap(meaning, width - column - 3)):
                    lines.append(
                        [("  ", ""), (pad("" if index else sample, column), style), (text, "")]
                    )
            lines.append([])
        return lines[:-1]


class HelpScreen(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = bindings(_KEYS)

    def __init__(self, keys: Sequence[Key]) -> None:
        super().__init__()
        self._explained = keys

    def compose(self) -> ComposeResult:
        text, footer = _HelpText(), KeyHints()
        keys = tuple((key.shown, "key", key.help) for key in self._explained)
        text.show((("Keys", keys), *_LEGEND))
        footer.show(hints(_KEYS))
        yield VerticalScroll(text)
        yield footer

    def action_scroll(self, lines: int) -> None:
        self.query_one(VerticalScroll).scroll_relative(y=lines, animate=False)
