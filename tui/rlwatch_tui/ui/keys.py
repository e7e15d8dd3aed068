"""Each key once: its binding, its hint in the footer, and its line in the help and the palette."""

from collections.abc import Iterable
from typing import NamedTuple

from textual.binding import Binding, BindingType

from rlwatch_tui.alerts.verdict.rollback import KEEP_KEY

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

ALERTS = Key(
    "a", {"a": "open('alerts')"}, "Alerts: the history, with evidence and advice", ("a", "alerts")
)
REWARDS = Key(
    "r", {"r": "open('rewards')"}, "Rewards: each function side by side", ("r", "rewards")
)
COMPLETIONS = Key("c", {"c": "open('completions')"}, "Completions at this step", ("c", "text"))
CHANGES = Key(
    "t", {"t": "open('changes')"}, "Text: the phrases that spread or vanished", ("t", "changes")
)
PAIRS = Key(
    "d",
    {"d": "open('pairs')"},
    "Difference: each prompt's early completion beside its late one",
    ("d", "early/late"),
)
FIND = Key("/", {"slash": "open('find')"}, "Find a metric", ("/", "find"))
EVALUATION = Key(
    "v",
    {"v": "open('evaluation')"},
    "Evaluation: held-out scores, and each checkpoint's",
    ("v", "eval"),
)
ABOUT_A_RUN = (ALERTS, REWARDS, COMPLETIONS, EVALUATION, CHANGES, FIND)
PROMPTS = Key("p", {"p": "open('prompts')"}, "Prompts: which give no gradient", ("p", "prompts"))
SETTINGS = Key("s", {"s": "open('settings')"}, "Settings: the hyper-parameters", ("s", "settings"))
MACHINE = Key(
    "m", {"m": "open('machine')"}, "Machine: GPUs, CPU, memory and disk", ("m", "machine")
)
TIMING = Key("T", {"T": "open('timing')"}, "Time: where a step's time goes", ("T", "time"))
ENVIRONMENTS = Key(
    "E",
    {"E": "open('environments')"},
    "Environments: each one's reward, turns and tool errors",
    ("E", "envs"),
)
LOG = Key(
    "L", {"L": "open('log')"}, "Log: the console's text, or a crash's traceback", ("L", "log")
)
KEEP = Key(
    KEEP_KEY,
    {KEEP_KEY: "app.keep"},
    "Back up a checkpoint: keep it from rotation",
    (KEEP_KEY, "keep"),
)
STOP = Key("X", {"X": "open('stop')"}, "Stop the job, after a question")

PALETTE = Key("Ctrl-P", {"ctrl+p": "app.palette"}, "Command palette")
HELP = Key("?", {"question_mark,f1": "app.help"}, "Help", ("?", "help"))
QUIT = Key("q", {"q": "app.quit"}, "Quit; so does Ctrl-C", ("q", "quit"))
REPORT = Key("e", {"e": "open('report')"}, "Export a report to send, as one HTML page")
EVERYWHERE = (REPORT, PALETTE, HELP, QUIT)
