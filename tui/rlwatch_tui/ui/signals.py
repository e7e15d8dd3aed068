"""The bell and the terminal's title, which tmux shows for a window that nobody is looking at."""

from collections.abc import Sequence

from rlwatch_tui.notify.events import RESOLVED, Changes, alert_events
from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.text.ascii import to_ascii

SAVE_TITLE, RESTORE_TITLE = "\x1b[22;2t", "\x1b[23;2t"
_BELL = "\a"


class Signals:
    def __init__(self) -> None:
        self._changes = Changes()
        self._title = ""

    def codes(self, runs: Sequence[Snapshot]) -> str:
        """What to write to the terminal for what has changed."""
        events = (e for change in self._changes.since_last(runs) for e in alert_events(change))
        rings = [
            e
            for e in events
            if e.kind != RESOLVED and e.alert and e.alert.needs_attention and not e.on_attach
        ]
        worst = min(runs, key=lambda run: run.rank)
        cause = f" {worst.verdict.cause.rule}" if worst.verdict.cause else ""
        # tmux would expand a `#` in a title that it shows.
        title = to_ascii(f"{worst.health.name}{cause} - {worst.name} - rlwatch").replace("#", "_")
        before, self._title = self._title, title
        return f"\x1b]2;{title}\x1b\\" * (title != before) + _BELL * bool(rings)
