"""The base of screens on which one types to narrow a list."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from textual.widget import Widget

from rlwatch_tui.ui.keys import BACK, BY_TENS, HELP, Key
from rlwatch_tui.ui.screens.base import ListScreen
from rlwatch_tui.ui.session import Place, Session
from rlwatch_tui.ui.widgets.prompt import Prompt
from rlwatch_tui.ui.widgets.table import Table

_Item = TypeVar("_Item")
_MAX_QUERY_LENGTH = 60

PICKER_KEYS = (
    Key(
        "↑ ↓",
        {"up": "move(-1)", "down": "move(1)"},
        "Previous or next match",
        ("↑↓", "choose"),
        ("Previous match", "Next match"),
    ),
    BY_TENS,
    BACK,
    # Letters are typed here, so the usual keys for these are not free.
    HELP._replace(shown="F1", actions={"f1": "app.help"}, hint=("f1", "help")),
)


def _distance(word: str, text: str) -> int | None:
    """Lower is better; None if the word's letters are not in the text, in order."""
    if word == text:
        return 0
    if word in text:
        at = text.index(word)
        is_inside_a_word = at > 0 and text[at - 1].isalnum()
        return 2 if is_inside_a_word else 1
    first = text.find(word[0])
    last = -1
    for letter in word:
        last = text.find(letter, last + 1)
        if last < 0:
            return None
    letters_between = last - first + 1 - len(word)
    return 3 + letters_between


def best_first(query: str, items: Iterable[tuple[_Item, Sequence[str]]]) -> list[_Item]:
    """The items of which some name matches every word of the query."""
    words = query.lower().split()
    scored = []
    for item, names in items:
        totals = []
        for name in names:
            distances = [_distance(word, name.lower()) for word in words]
            if None not in distances:
                totals.append(sum(filter(None, distances)))
        if totals:
            scored.append((min(totals), item))
    return [item for _, item in sorted(scored, key=lambda pair: pair[0])]


class Picker(ListScreen):
    AUTO_FOCUS = "Input"

    def __init__(self, session: Session, place: Place, word: str) -> None:
        super().__init__(session, place)
        self.chosen = None
        self._prompt = Prompt(word, max_length=_MAX_QUERY_LENGTH)
        self.table = Table()

    @property
    def typed(self) -> str:
        return self._prompt.input.value

    def widgets(self) -> Iterable[Widget]:
        return self._prompt, self.table

    def on_input_changed(self) -> None:
        self.chosen = None
        self.update()

    def submitted(self, text: str) -> None:
        self.action_enter()
