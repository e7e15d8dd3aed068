"""One line on which to type, after a word that says what for."""

from typing import Any

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widgets import Input, Static


class Prompt(Horizontal):
    def __init__(self, word: str, **options: Any) -> None:
        """`options` are those of Textual's `Input`."""
        super().__init__()
        self._word = word
        self.input = Input(compact=True, select_on_focus=False, **options)
        # A blinking cursor would repaint an idle pane twice a second.
        self.input.cursor_blink = False

    def compose(self) -> ComposeResult:
        yield from (Static(self._word, markup=False), self.input)


def step_prompt() -> Prompt:
    return Prompt("go to step", restrict=r"[0-9,]*", max_length=19, disabled=True)
