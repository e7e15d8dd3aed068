"""Keeps runs up to date on a thread of its own, so that a frozen terminal stops nothing."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from rlwatch_tui.run import Run
from rlwatch_tui.snapshot import Snapshot
from rlwatch_tui.sources.wakeups import Wakeups

RESCAN_SECONDS = 1.5
# A file written just after its folder often brings no event, so look again soon after one.
_FOLLOW_UPS = (0.1, 0.2, 0.3, 0.4)
# Writing weights brings a flood of events, which must not become a flood of scans.
_LEAST_GAP_SECONDS = 0.05
_WATCH_RETRY_SECONDS = 10
_PROGRESS_STEP = 0.02

Listener = Callable[[tuple[Snapshot, ...]], None]


class _StoppedError(Exception):
    pass


class Monitor:
    """Listeners are called on the monitor's thread, and must not block."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self._runs = list(runs)
        self._listeners: list[Listener] = []
        self._wake, self._stop = threading.Event(), threading.Event()
        self._wakeups = Wakeups(self._wake.set)
        self._thread = threading.Thread(target=self._watch, name="rlwatch-monitor", daemon=True)
        self.snapshots = tuple(run.snapshot for run in runs)

    def subscribe(self, listener: Listener) -> None:
        self._listeners.append(listener)

    def __enter__(self) -> "Monitor":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._wake.set()
        # A read can hang on a network file system; leaving must not.
        self._thread.join(timeout=2)
        self._wakeups.close()

    def _watch(self) -> None:
        follow_ups: list[float] = []
        retry_at = 0.0
        while not self._stop.is_set():
            try:
                self._refresh()
            except _StoppedError:
                return
            retry = time.monotonic() >= retry_at
            if retry:
                retry_at = time.monotonic() + _WATCH_RETRY_SECONDS
            self._wakeups.watch({path for run in self._runs for path in run.feed.folders()}, retry)
            self._stop.wait(_LEAST_GAP_SECONDS)
            if self._wake.wait(follow_ups.pop(0) if follow_ups else RESCAN_SECONDS):
                self._wake.clear()
                follow_ups = list(_FOLLOW_UPS)

    def _refresh(self) -> None:
        for run in self._runs:
            if run.refresh(time.time(), partial(self._report_progress, run)):
                self._publish()

    def _report_progress(self, run: Run, done: float) -> None:
        if self._stop.is_set():
            raise _StoppedError
        if (
            not run.snapshot.metrics
            and done < 1
            and done >= (run.snapshot.loading or 0) + _PROGRESS_STEP
        ):
            run.snapshot = replace(run.snapshot, loading=done)
            self._publish()

    def _publish(self) -> None:
        self.snapshots = tuple(run.snapshot for run in self._runs)
        for listener in self._listeners:
            listener(self.snapshots)
