"""Keeps runs up to date on a thread of its own, so that a frozen terminal stops nothing."""

import os
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from queue import Empty, SimpleQueue
from weakref import WeakSet

from rlwatch_tui.runs.reader import Reader, StoppedError
from rlwatch_tui.runs.run import Run
from rlwatch_tui.runs.run_set import RunSet
from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.runs.wakeups import Wakeups
from rlwatch_tui.text.debug_log import failure

RESCAN_SECONDS = 1.5
# Runs that have ended or whose file events work, and the search for new runs, wait for this many.
_SLOW_RESCANS = 3
_QUIET_JOB_SEARCH_SECONDS = 60
# A file written just after its folder often brings no event, so look again soon after one.
_FOLLOW_UPS = (0.1, 0.2, 0.4)
# Writing weights brings a flood of events, which must not become a flood of scans: after
# one, rest this many times as long as it took, within these bounds.
_REST_FACTOR = 30
_LEAST_REST_SECONDS, _LONGEST_REST_SECONDS = 0.03, 0.2
_PROGRESS_STEP = 0.02
_MOST_FAILURES = 10

Listener = Callable[[tuple[Snapshot, ...]], None]


class Monitor:
    """Listeners are called one at a time, and watching waits for them."""

    def __init__(self, run_set: RunSet) -> None:
        self._run_set, self._reader = run_set, Reader(run_set, self._report_progress)
        self._listeners: list[Listener] = []
        self._stop = threading.Event()
        # The folders in which something has happened.
        self._events: SimpleQueue[set[str]] = SimpleQueue()
        self._wakeups = Wakeups(self._events.put)
        self._folders: dict[Run, set[str]] = {}
        # The runs whose last news came with a file event, and not with a rescan.
        self._sends_events: WeakSet[Run] = WeakSet()
        self._searched_at, self._changed_since_search = 0.0, True
        self._thread = threading.Thread(target=self._supervise, name="rlwatch-monitor", daemon=True)
        self.snapshots = tuple(run.snapshot for run in run_set.runs)
        # Whether every run found at the start has been read.
        self.ready = False
        # Whether their jobs have been looked for too.
        self.knows_jobs = False
        # Faults of our own that watching has survived. Each is also passed to `on_failure` once.
        self.failures: tuple[str, ...] = ()
        self.on_failure: Callable[[str], None] = lambda _: None

    def subscribe(self, listener: Listener) -> None:
        self._listeners.append(listener)

    def __enter__(self) -> "Monitor":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._events.put(set())
        # A read can hang on a network file system; leaving must not.
        self._thread.join(timeout=2)
        self._wakeups.close()
        self._run_set.close()

    def _supervise(self) -> None:
        while not self._stop.is_set():
            try:
                self._watch()
            except Exception as error:
                self._note_failure(failure("watching", error))
                self._stop.wait(RESCAN_SECONDS)
        self._reader.close()

    def _watch(self) -> None:
        rescans, rescan_at = 0, 0.0
        changed: set[str] = set()
        follow_ups: list[float] = []
        with suppress(StoppedError):
            while not self._stop.is_set():
                rescan = time.monotonic() >= rescan_at
                if rescan:
                    self._rescan(thorough=rescans % _SLOW_RESCANS == 0)
                    rescans, rescan_at = rescans + 1, time.monotonic() + RESCAN_SECONDS
                started = time.process_time()
                self._refresh_changed(changed)
                rest = max((time.process_time() - started) * _REST_FACTOR, _LEAST_REST_SECONDS)
                if rescans == 1 and rescan:
                    # What is written before the watcher is up brings no event.
                    changed = set().union(*self._folders.values())
                    follow_ups = list(_FOLLOW_UPS)
                self._wakeups.watch(set().union(*self._folders.values()), retry=rescan)
                if changed:
                    self._stop.wait(min(rest, _LONGEST_REST_SECONDS))
                wait = follow_ups.pop(0) if follow_ups else rescan_at - time.monotonic()
                if news := self._next_events(wait):
                    changed, follow_ups = changed | news, list(_FOLLOW_UPS)
                elif not follow_ups:
                    changed = set()

    def _next_events(self, seconds: float) -> set[str]:
        folders: set[str] = set()
        with suppress(Empty):
            folders |= self._events.get(timeout=max(seconds, 0))
            while True:
                folders |= self._events.get_nowait()
        return folders

    def _rescan(self, thorough: bool) -> None:
        if thorough:
            self._discover()
        runs = self._run_set.candidates
        self._folders = {run: self._folders.get(run, set()) for run in runs}
        self._refresh(run for run in runs if thorough or self._needs_every_rescan(run))
        if not self.ready:
            self.ready = True
            self._publish()
        elif not self.knows_jobs or (thorough and self._job_search_is_due()):
            # Not at the first look, which the first frame waits for.
            self._reader.attach_jobs()
            self._refresh(run for run in runs if run.attachment and not run.snapshot.process)
            if not self.knows_jobs:
                self.knows_jobs = True
                self._publish()
            self._searched_at, self._changed_since_search = time.monotonic(), False

    def _needs_every_rescan(self, run: Run) -> bool:
        facts, is_alone = run.feed.facts, len(self._folders) == 1
        if run.attachment or facts.ending:
            return True
        return run not in self._sends_events and (is_alone or not facts.finished)

    def _job_search_is_due(self) -> bool:
        """A job that takes up a run mostly shows in its files, and the search is dear."""
        is_quiet = not self._changed_since_search and all(run.metrics for run in self.snapshots)
        return not is_quiet or time.monotonic() - self._searched_at > _QUIET_JOB_SEARCH_SECONDS

    def _refresh_changed(self, changed: set[str]) -> None:
        if not changed:
            return
        # Something new in a folder that is no run itself may be a new run.
        if any(
            not run.feed.has_log and changed & self._folders.get(run, set())
            for run in self._run_set.candidates
        ):
            self._discover()
        runs = self._run_set.candidates
        stirred = (run for run in runs if run not in self._folders or changed & self._folders[run])
        self._refresh(stirred, by_event=True)

    def _refresh(self, runs: Iterable[Run], by_event: bool = False) -> None:
        for run, changed in self._reader.refresh(runs):
            self._folders[run] = {os.path.abspath(folder) for folder in run.feed.folders()}
            if changed:
                (self._sends_events.add if by_event else self._sends_events.discard)(run)
            if changed and not run.feed.holds_several_runs:
                self._publish()

    def _report_progress(self, run: Run, done: float) -> None:
        if self._stop.is_set():
            raise StoppedError
        if not run.snapshot.metrics and (run.snapshot.loading or 0) + _PROGRESS_STEP <= done < 1:
            run.snapshot = run.snapshot._replace(loading=done)
            self._publish()
        elif run.snapshot.loading == 1 and len(self.snapshots) == 1:
            self._publish()

    def _publish(self) -> None:
        self.snapshots = tuple(run.snapshot for run in self._run_set.runs)
        self._changed_since_search = True
        for listener in self._listeners:
            try:
                listener(self.snapshots)
            except Exception as error:
                self._note_failure(failure("telling of a change", error))

    def _discover(self) -> None:
        listed = self._run_set.candidates
        self._reader.discover()
        if listed != self._run_set.candidates and not (
            self.ready and set(listed) <= set(self._run_set.candidates)
        ):
            self._publish()
        for problem in (*self._reader.problems, *filter(None, [self._run_set.job_problem])):
            self._note_failure(str(problem))

    def _note_failure(self, notice: str) -> None:
        if notice not in self.failures:
            self.failures = (*self.failures, notice)[-_MOST_FAILURES:]
            with suppress(Exception):
                self.on_failure(notice)
