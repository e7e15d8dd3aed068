"""Each key once: its binding, its hint in the footer and its line in the help."""

from collections.abc import Iterable
from typing import NamedTuple

from textual.binding import Binding, BindingType


class Key(NamedTuple):
    # As people write the keys, and as textual names each with its action.
    shown: str
    actions: dict[str, str]
    help: str
    # What the footer shows, for keys that it lists.
    hint: tuple[str, str] | None = None


def bindings(keys: Iterable[Key]) -> list[BindingType]:
    return [
        Binding(names, action, key.help, show=False)
        for key in keys
        for names, action in key.actions.items()
    ]


def hints(keys: Iterable[Key]) -> tuple[tuple[str, str], ...]:
    return tuple(key.hint for key in keys if key.hint)


EVERYWHERE = (
    Key("?", {"question_mark,f1": "help"}, "This help", ("?", "help")),
    Key("q", {"q": "quit"}, "Quit; so does Ctrl-C", ("q", "quit")),
)
