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
        yield Static(self._word, markup=False)
        yield self.input

    def open(self) -> None:
        self.display = True
        self.input.disabled = False
        self.screen.set_focus(self.input)

    def close(self) -> None:
        self.display = False
        self.input.value = ""
        # Else it could take the focus again, and with it the screen's keys.
        self.input.disabled = True
        self.screen.set_focus(None)


def closed_prompt(word: str, **options: Any) -> Prompt:
    prompt = Prompt(word, disabled=True, **options)
    prompt.display = False
    return prompt


def step_prompt() -> Prompt:
    return closed_prompt("go to step", restrict=r"[0-9,]*", max_length=19)
