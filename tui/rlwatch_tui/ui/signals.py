"""The bell and the terminal's title, which tmux shows for a window that nobody is looking at."""

from collections.abc import Sequence

from rlwatch_tui.notify.events import RESOLVED, Changes, Event, alert_events
from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.text.ascii import to_ascii

SAVE_TITLE = "\x1b[22;2t"
RESTORE_TITLE = "\x1b[23;2t"
_BELL = "\a"


class Signals:
    def __init__(self) -> None:
        self._changes = Changes()
        self._title = ""

    def codes(self, runs: Sequence[Snapshot]) -> str:
        """What to write to the terminal for what has changed."""
        codes = ""
        title = _title(runs)
        if title != self._title:
            self._title = title
            codes += f"\x1b]2;{title}\x1b\\"
        changes = self._changes.since_last(runs)
        if any(_rings(event) for change in changes for event in alert_events(change)):
            codes += _BELL
        return codes


def _title(runs: Sequence[Snapshot]) -> str:
    worst = min(runs, key=lambda run: run.rank)
    state = worst.health.name
    if worst.verdict.cause:
        state += f" {worst.verdict.cause.rule}"
    # tmux would expand a `#` in a title that it shows.
    return to_ascii(f"{state} - {worst.name} - rlwatch").replace("#", "_")


def _rings(event: Event) -> bool:
    if event.alert is None or event.kind == RESOLVED or event.on_attach:
        return False
    return event.alert.needs_attention
