"""The keys of the screen beneath, and how to read the charts."""

from collections.abc import Iterable

from textual.widget import Widget

from rlwatch_tui.ui.keys import BACK, BY_TENS, QUIT, Key, first_and_last, up_and_down
from rlwatch_tui.ui.screens.base import BaseScreen
from rlwatch_tui.ui.widgets.prose import Page, Paragraph, Prose
from rlwatch_tui.ui.widgets.run_header import Heading

# What it means, a sample, and the sample's style.
_LEGEND = {
    "Charts": (
        ("The smoothed value, over dim dots for the raw range", "⠤⠔⠒⠉", "line"),
        ("An alert's onset, and the steps that it covers", "▲━━━", "warning"),
        ("The place that the label beside it stands for", "┬100", "dim"),
        ("A checkpoint on disk, and a resume", "┴ ◆", "accent"),
        ("Along the top: NaN or infinity", "⠉⠉⠉⠉", "critical"),
    ),
    "Alerts, in capitals while they fire": (
        ("The run is not learning, or is being damaged", "critical", "critical"),
        ("Compute is being wasted, or trouble is building", "warning", "warning"),
        ("Worth knowing; nothing to do", "info", "info"),
    ),
}


class HelpScreen(BaseScreen):
    KEYS = (
        up_and_down("line")._replace(hint=("↑↓", "scroll")),
        BY_TENS,
        first_and_last("line"),
        BACK,
        Key("?", {"question_mark,f1": "back"}, "Close the help"),
        QUIT,
    )

    def __init__(self, beneath: BaseScreen) -> None:
        super().__init__(beneath.session, beneath.place)
        self._beneath = beneath
        self._text = Prose()

    def heading(self) -> Heading:
        return self._beneath.heading()

    def widgets(self) -> Iterable[Widget]:
        return [self._text]

    def action_move(self, by: int) -> None:
        self._text.scroll_by(by)

    def fill(self) -> None:
        paragraphs = [Paragraph(key.help, "", key.shown, "key") for key in self._beneath.keys]
        for heading, entries in _LEGEND.items():
            paragraphs += [Paragraph(""), Paragraph(heading, "strong")]
            paragraphs += [Paragraph(text, "", sample, style) for text, sample, style in entries]
        self._text.show(Page(tuple(paragraphs), "keys", "the mouse works too"))
