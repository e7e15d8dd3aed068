"""Each key once: its binding, its hint in the footer, and its line in the help and the palette."""

from collections.abc import Iterable
from typing import NamedTuple

from textual.binding import Binding, BindingType

from rlwatch_tui.alerts.verdict.rollback import KEEP_KEY
from rlwatch_tui.ui.places import AREAS

# Further than any list is long.
FAR = 1_000_000


class Key(NamedTuple):
    # The keys as people write them.
    shown: str
    # Each action, under Textual's names for its keys.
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


def up_and_down(what: str) -> Key:
    return Key(
        "↑ ↓ k j",
        {"up,k": "move(-1)", "down,j": "move(1)"},
        f"Previous or next {what}",
        ("↑↓", what),
        (f"Previous {what}", f"Next {what}"),
    )


def first_and_last(what: str) -> Key:
    return Key(
        "g G",
        {"g,home": f"move(-{FAR})", "G,end": f"move({FAR})"},
        f"First or last {what}",
        names=(f"First {what}", f"Last {what}"),
    )


def moving(what: str) -> tuple[Key, ...]:
    """The keys of a list."""
    return up_and_down(what), BY_TENS, first_and_last(what)


def entering(help: str, hint: str) -> Key:
    return Key("Enter", {"enter,right,l": "enter"}, help, ("enter", hint))


def scrolling(what: str) -> Key:
    return Key(
        "K J",
        {"K": "scroll(-3)", "J": "scroll(3)"},
        f"Scroll the {what}",
        names=(f"{what.title()} up", f"{what.title()} down"),
    )


BY_TENS = Key(
    "PgUp PgDn",
    {"pageup": "move(-10)", "pagedown": "move(10)"},
    "Ten at a time",
    names=("Up ten", "Down ten"),
)
BACK = Key("Esc", {"escape": "back"}, "Go back", ("esc", "back"))
X_AXIS = Key(
    "x", {"x": "x_axis"}, "Chart by steps, time or tokens, where the run logs them", ("x", "axis")
)

FIND = Key("/", {"slash": "open('find')"}, "Find a metric", ("/", "find"))
KEEP = Key(
    KEEP_KEY,
    {KEEP_KEY: "app.keep"},
    "Back up a checkpoint: keep it from rotation",
    (KEEP_KEY, "keep"),
)
STOP = Key("X", {"X": "open('stop')"}, "Stop the job, after a question", ("X", "stop"))

PALETTE = Key("Ctrl-P", {"ctrl+p": "app.palette"}, "Command palette")
HELP = Key("?", {"question_mark,f1": "app.help"}, "Help", ("?", "help"))
QUIT = Key("q", {"q": "app.quit"}, "Quit; so does Ctrl-C", ("q", "quit"))
REPORT = Key("e", {"e": "open('report')"}, "Export a report to send, as one HTML page")
# The bar shows these, so the footer does not.
PLACES = Key(
    f"1-{len(AREAS)}",
    {area.digit: f"go('{area.digit}')" for area in AREAS},
    "Go to a place in the bar; again, to its next screen",
    names=tuple(area.word for area in AREAS),
)
SCREENS = tuple(
    Key(tab.key, {tab.key: f"open('{tab.screen}')"}, tab.help)
    for area in AREAS
    for tab in area.tabs
    if tab.key
)
EVERYWHERE = (PLACES, *SCREENS, REPORT, PALETTE, HELP, QUIT)
