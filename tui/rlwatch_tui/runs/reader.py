"""Decides what is read when. The reading itself is done on threads that can be left behind.

Reads take turns, since they would only fight for the GIL. But one that is long or hung keeps its
thread and loses its turn, so it holds up no other run.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Set
from functools import partial
from pathlib import Path
from typing import Any

from rlwatch_tui.runs.background import BackgroundCall
from rlwatch_tui.runs.run import Reading, Run
from rlwatch_tui.runs.run_set import RunSet
from rlwatch_tui.runs.search import Found, Search
from rlwatch_tui.runs.wakeups import Wakeups
from rlwatch_tui.sources.clocks import steady_time
from rlwatch_tui.sources.problem import Problem
from rlwatch_tui.sources.run_data import RunData, WatchedFolder
from rlwatch_tui.text.debug_log import failure

RESCAN_SECONDS = 1.5
# A file that has not answered for this long is said to hang.
PATIENCE_SECONDS = 3.0
# Runs that have ended or whose file events work, and the search for new runs, wait for this many.
_SLOW_RESCANS = 4
_TURN_SECONDS = 0.25
# More first reads at once would only make each slower, and take more memory.
_MOST_FIRST_READS = 3
# A file written just after its folder often brings no event, so look again soon after one.
_FOLLOW_UP_SECONDS = (0.2, 0.4)
# Writing weights brings a flood of events, which must not become a flood of scans.
_REST_SECONDS = 0.15
# Loading the library for file events would delay the first frame.
_FIRST_WATCH_SECONDS = 0.5


class _Task(ABC):
    """Something that is read again and again."""

    def __init__(self) -> None:
        self.due_at = 0.0
        self.call: BackgroundCall[Any] | None = None
        # Its first call has ended, or has hung.
        self.has_answered = False
        self.is_hung = False
        self._rested_at = 0.0
        self._follow_ups: list[float] = []

    @abstractmethod
    def new_call(self, on_end: Callable[[], None]) -> BackgroundCall[Any]: ...

    @abstractmethod
    def rescan_seconds(self) -> float: ...

    def hurry(self) -> None:
        """Read it soon, and a few more times after that."""
        self.due_at = min(self.due_at, self._rested_at)
        self._follow_ups = list(_FOLLOW_UP_SECONDS)

    def start(self, on_end: Callable[[], None]) -> None:
        self.call = self.new_call(on_end)
        self.due_at = math.inf
        self._rested_at = self.call.began_at + _REST_SECONDS

    def schedule(self, now: float) -> None:
        """Call when a read has ended."""
        self.call = None
        self.has_answered = True
        self.is_hung = False
        # Rescans fall on the same moments, so that a quiet sweep wakes us seldom.
        interval = self.rescan_seconds()
        self.due_at = min(self.due_at, (now // interval + 1) * interval)
        if self._follow_ups:
            self.due_at = min(self.due_at, now + self._follow_ups.pop(0))


class _SearchTask(_Task):
    def __init__(self, root: Path, run_set: RunSet) -> None:
        super().__init__()
        self.search = run_set.search_of(root)
        self._run_set = run_set

    def new_call(self, on_end: Callable[[], None]) -> BackgroundCall[Any]:
        search = self.search = self._run_set.search_of(self.search.root)
        return BackgroundCall(search.root, lambda _: search.run(), on_end)

    def rescan_seconds(self) -> float:
        return _SLOW_RESCANS * RESCAN_SECONDS


class _ReadTask(_Task):
    def __init__(self, run: Run, run_set: RunSet) -> None:
        super().__init__()
        self.run = run
        self.last_event_at = -math.inf
        # Its folders send file events: one has come since a rescan last found news by itself.
        self.sends_events = False
        self.job_logs = run.job_logs
        self._run_set = run_set
        self._feed = run.spec.new_feed(run_set.config)

    def new_call(self, on_end: Callable[[], None]) -> BackgroundCall[Any]:
        self.job_logs = self.run.job_logs
        poll = partial(self._feed.poll, job_logs=self.job_logs)
        return BackgroundCall(self.run.path, poll, on_end)

    def rescan_seconds(self) -> float:
        facts = self.run.data.facts
        is_alone = len(self._run_set.candidates) == 1
        may_go_on = is_alone or not facts.finished
        if self.run.job_has_ended or facts.ending or (may_go_on and not self.sends_events):
            return RESCAN_SECONDS
        return _SLOW_RESCANS * RESCAN_SECONDS


class Reader:
    """Its methods are for the monitor's thread, and never block."""

    def __init__(
        self, run_set: RunSet, wake: Callable[[], None], on_problem: Callable[[Problem], None]
    ) -> None:
        self._run_set = run_set
        self._wake = wake
        self._on_problem = on_problem
        self._wakeups = Wakeups(wake)
        self._searches: dict[Path, _SearchTask] = {}
        self._reads: dict[Run, _ReadTask] = {}
        self._listed: object = None
        self._running: list[_Task] = []
        self._folders_changed = False
        self._first_watch_at: float | None = None
        self._renew_watch_at = 0.0

    @property
    def has_read_all(self) -> bool:
        """Whether every search and every run has had its first answer."""
        self._follow_run_set()
        return all(task.has_answered for task in self._tasks()) and not self._run_set.is_dividing

    def notice_job(self, run: Run) -> None:
        """Read a run at once if its job has ended, or has logs that are not read yet."""
        task = self._reads.get(run)
        if task and (run.job_logs != task.job_logs or run.job_has_ended):
            task.hurry()

    def collect(self) -> list[Run]:
        """Hand the results to their runs. Returns the runs that were given something."""
        touched = []
        for task in list(self._running):
            call = task.call
            assert call is not None
            if isinstance(task, _ReadTask):
                touched.append(task.run)
            if call.ended_at is None:
                self._check_on(task, call)
                continue
            self._running.remove(task)
            self._folders_changed |= task.is_hung
            try:
                self._take_result(task, call)
            finally:
                task.schedule(steady_time())
        return touched

    def follow_file_events(self) -> None:
        """Keep the right folders watched, and make the runs due whose folders have changed."""
        now = steady_time()
        self._first_watch_at = self._first_watch_at or now + _FIRST_WATCH_SECONDS
        if now < self._first_watch_at:
            return
        # While a sweep loads, each run would otherwise start the watcher again.
        if now >= self._renew_watch_at or (self._folders_changed and self.has_read_all):
            self._folders_changed = False
            self._renew_watch_at = now + RESCAN_SECONDS
            self._wakeups.watch(self._folders())
        if changed := self._wakeups.take():
            self._hurry_after(changed)

    def start_due(self) -> float:
        """Returns the seconds after which to call again, if nothing wakes the monitor sooner."""
        self._follow_run_set()
        now = steady_time()
        calls = [task.call for task in self._running if task.call]
        turn_ends_at = max((call.began_at + _TURN_SECONDS for call in calls), default=now)
        if turn_ends_at > now:
            return turn_ends_at - now
        if task := self._next_task(now):
            task.start(self._wake)
            self._running.append(task)
            return _TURN_SECONDS
        if self._running:
            return _TURN_SECONDS
        return min((task.due_at - now for task in self._tasks()), default=RESCAN_SECONDS)

    def close(self) -> None:
        for task in list(self._running):
            if task.call:
                task.call.cancel()
        self._wakeups.close()

    def _tasks(self) -> list[_Task]:
        return [*self._searches.values(), *self._reads.values()]

    def _next_task(self, now: float) -> _Task | None:
        """Runs that are on the screen go before those that are still to be loaded."""
        due = [task for task in self._tasks() if task.due_at <= now and not task.call]
        if known := [task for task in due if task.has_answered]:
            return min(known, key=lambda task: task.due_at)
        if sum(not task.has_answered for task in self._running) >= _MOST_FIRST_READS:
            return None
        return due[0] if due else None

    def _follow_run_set(self) -> None:
        run_set = self._run_set
        if run_set.candidates is self._listed:
            return
        self._listed = run_set.candidates
        self._searches = {
            root: self._searches.get(root) or _SearchTask(root, run_set) for root in run_set.roots
        }
        reads = {
            run: self._reads.get(run) or _ReadTask(run, run_set)
            for run in run_set.candidates.values()
        }
        for run, task in self._reads.items():
            if run not in reads and task.call:
                task.call.cancel()
                self._running.remove(task)
        self._reads = reads
        self._folders_changed = True

    def _check_on(self, task: _Task, call: BackgroundCall[Any]) -> None:
        hang = call.hang(PATIENCE_SECONDS)
        if hang and not task.is_hung:
            task.is_hung = True
            task.has_answered = True
            self._folders_changed = True
        if isinstance(task, _ReadTask):
            task.run.take_progress(call.share_done)
            if hang:
                task.run.take_read_failure(hang)
        elif hang and isinstance(task, _SearchTask):
            self._run_set.take_found(task.search, None)
            self._on_problem(hang)

    def _take_result(self, task: _Task, call: BackgroundCall[Any]) -> None:
        if isinstance(task, _SearchTask):
            if problem := take_search(self._run_set, task.search, call):
                self._on_problem(problem)
        elif isinstance(task, _ReadTask):
            before = task.run.data
            for root in take_read(self._run_set, task.run, call):
                self._searches[root].hurry()
            was_prompted = call.began_at - task.last_event_at < RESCAN_SECONDS
            if task.run.data is not before and not was_prompted:
                task.sends_events = False
            if task.run.data.folders != before.folders:
                self._folders_changed = True
                # What is written before the new watch is set up brings no event.
                task.hurry()

    def _folders(self) -> frozenset[WatchedFolder]:
        """Setting up a watch on a hung file system would hang too."""
        answering = (task.run for task in self._reads.values() if not task.is_hung)
        return frozenset(folder for run in answering for folder in run.data.folders)

    def _hurry_after(self, changed: Set[WatchedFolder]) -> None:
        for task in self._reads.values():
            if changed.isdisjoint(task.run.data.folders):
                continue
            task.hurry()
            task.last_event_at = steady_time()
            task.sends_events = True
            if not task.run.data.has_log:
                # Something new in a folder that is no run itself may be a new run.
                for search in self._searches.values():
                    search.hurry()


def take_search(run_set: RunSet, search: Search, call: BackgroundCall[Found]) -> Problem | None:
    """Give the run set the result of a search that has ended. Returns its failure, if any."""
    try:
        found = call.result()
    except Exception as error:
        run_set.take_found(search, None)
        return Problem(search.root, failure("the search for runs", error))
    run_set.take_found(search, found)
    return None


def take_read(run_set: RunSet, run: Run, call: BackgroundCall[RunData]) -> list[Path]:
    """Give a run the result of a poll that has ended. Returns the roots to search again."""
    try:
        data = call.result()
    except Exception as error:
        run.take_read_failure(Problem(run.path, failure("reading this run", error)))
        return []
    return run_set.take_reading(run, Reading(data, call.began_at, call.ended_at or call.began_at))
