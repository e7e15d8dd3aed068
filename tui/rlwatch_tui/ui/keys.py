"""Each key once: its binding, its hint in the footer, and its line in the help and the palette."""

from collections.abc import Iterable
from typing import NamedTuple

from textual.binding import Binding, BindingType

FAR = 1_000_000


class Key(NamedTuple):
    # As people write the keys, and as textual names each with its action.
    shown: str
    actions: dict[str, str]
    help: str
    # The keys and the word that the footer shows, if it lists this key.
    hint: tuple[str, str] | None = None
    # The palette's name for each action, where there are several.
    names: tuple[str, ...] = ()


def bindings(keys: Iterable[Key]) -> list[BindingType]:
    return [
        Binding(names, action, key.help, show=False)
        for key in keys
        for names, action in key.actions.items()
    ]


def moving(what: str) -> tuple[Key, ...]:
    """The keys of a list."""
    return (
        Key(
            "↑ ↓ k j",
            {"up,k": "move(-1)", "down,j": "move(1)"},
            f"Previous or next {what}",
            ("↑↓", what),
            (f"Previous {what}", f"Next {what}"),
        ),
        Key(
            "PgUp PgDn",
            {"pageup": "move(-10)", "pagedown": "move(10)"},
            "Ten at a time",
            names=("Up ten", "Down ten"),
        ),
        Key(
            "g G",
            {"g,home": f"move(-{FAR})", "G,end": f"move({FAR})"},
            f"First or last {what}",
            names=(f"First {what}", f"Last {what}"),
        ),
    )


BACK = Key("Esc", {"escape": "back"}, "Go back", ("esc", "back"))
ABOUT_A_RUN = (
    Key(
        "a",
        {"a": "open('alerts')"},
        "Alerts: the history, with evidence and advice",
        ("a", "alerts"),
    ),
    Key("r", {"r": "open('rewards')"}, "Rewards: each function side by side", ("r", "rewards")),
    Key("c", {"c": "open('completions')"}, "Completions at this step", ("c", "text")),
    Key("/", {"slash": "open('find')"}, "Find a metric", ("/", "find")),
)
EVERYWHERE = (
    Key("Ctrl-P", {"ctrl+p": "app.palette"}, "Command palette"),
    Key("?", {"question_mark,f1": "app.help"}, "Help", ("?", "help")),
    Key("q", {"q": "app.quit"}, "Quit; so does Ctrl-C", ("q", "quit")),
)
