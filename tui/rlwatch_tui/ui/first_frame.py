"""Reading and starting the screen compete for the GIL, so at launch they take turns."""

import threading
import time

from rlwatch_tui.runs.monitor import Monitor
from rlwatch_tui.runs.snapshot import Snapshot

# A first read that takes less is waited for, so that the first frame carries the charts.
_SHORT_READ_SECONDS = 0.4
# A terminal that nobody reads may never take the frame, and must not hold up watching.
_LONGEST_TURN_SECONDS = 1.0


class FirstFrame:
    def __init__(self, monitor: Monitor) -> None:
        """Make this just before the monitor starts."""
        self._monitor = monitor
        self._began = time.monotonic()
        self._screens_turn, self._drawn = threading.Event(), threading.Event()
        monitor.subscribe(self._give_way)

    def wait_for_turn(self) -> None:
        """Return once there are rows to draw, or once it is clear that that will take a while."""
        self._screens_turn.wait(_SHORT_READ_SECONDS)

    def drawn(self) -> None:
        self._drawn.set()

    def _give_way(self, runs: tuple[Snapshot, ...]) -> None:
        if self._screens_turn.is_set():
            return
        done = sum(1 if run.loading is None else run.loading for run in runs) / len(runs)
        spent = time.monotonic() - self._began
        if self._monitor.ready or runs[0].metrics or spent > _SHORT_READ_SECONDS * max(done, 0.1):
            self._screens_turn.set()
            self._drawn.wait(_LONGEST_TURN_SECONDS)
