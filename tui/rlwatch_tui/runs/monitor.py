"""The thread that judges. It makes no file or process call, so nothing outside can hold it up."""

import math
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from rlwatch_tui.runs import reader
from rlwatch_tui.runs.control import RunControl
from rlwatch_tui.runs.job_thread import JobNews, JobThread
from rlwatch_tui.runs.run import Run
from rlwatch_tui.runs.run_set import RunSet
from rlwatch_tui.runs.snapshot import Origin, Snapshot
from rlwatch_tui.runs.text_reader import TextReader
from rlwatch_tui.sources.clocks import steady_time
from rlwatch_tui.text.debug_log import failure

# A fault that comes back in every turn must not take a whole core.
_REST_AFTER_FAILURE_SECONDS = 0.2
_MOST_FAILURES = 10

Listener = Callable[[tuple[Snapshot, ...]], None]


class OtherRuns(Protocol):
    """Runs that are judged elsewhere. None of this may block."""

    @property
    def snapshots(self) -> tuple[Snapshot, ...]: ...

    def start(self, on_news: Callable[[], None]) -> None: ...

    def close(self) -> None: ...


class Monitor:
    """Listeners are called on its thread, one at a time, and must not block."""

    def __init__(self, run_set: RunSet, others: OtherRuns | None = None) -> None:
        self._run_set = run_set
        self._others = others
        self._others_have_news = False
        self._wake = threading.Event()
        self._closed = threading.Event()
        self._reader = reader.Reader(run_set, self._wake.set, self.note_failure)
        self._text_reader = TextReader(run_set, self._wake.set)
        # Reading text would slow the screens' first frame, so they put it off by this long.
        self.text_delay_seconds = 0.0
        self._loaded_at = math.inf
        self._jobs = JobThread(run_set.wanted, self._wake.set)
        self._thread = threading.Thread(target=self._watch, name="rlwatch-monitor", daemon=True)
        self._listeners: list[Listener] = []
        # The runs to advance in the next turn.
        self._touched: dict[Run, None] = {}
        self._has_loaded = False
        self._has_news = False
        self._published_candidates: object = None
        self._candidate_count = 0
        self._job_news = JobNews()
        self._wake_in = 0.0
        self.control = RunControl(self._jobs.stop, self._snapshot_of)
        self.snapshots = self._take_snapshots()
        self._is_ready = threading.Event()
        # Whether the jobs of the runs found at the start have been looked for.
        self.knows_jobs = False
        # Faults of our own that watching has survived. Each is also passed to `on_failure` once.
        self.failures: tuple[str, ...] = ()
        self.on_failure: Callable[[str], None] = lambda _: None

    @property
    def ready(self) -> bool:
        """Whether every run found at the start has been read and judged, and is in `snapshots`."""
        return self._is_ready.is_set()

    @property
    def expects_more_runs(self) -> bool:
        # A folder of runs is a candidate itself.
        return not self.ready and self._candidate_count > 2

    def wait_until_ready(self, seconds: float) -> None:
        self._is_ready.wait(seconds)

    def subscribe(self, listener: Listener) -> None:
        self._listeners.append(listener)

    def __enter__(self) -> "Monitor":
        self._jobs.start()
        self._thread.start()
        if self._others:
            self._others.start(self._hear_from_others)
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._wake.set()
        self._thread.join(timeout=2)
        self._reader.close()
        self._text_reader.close()
        self._jobs.close()
        if self._others:
            self._others.close()

    def _hear_from_others(self) -> None:
        self._others_have_news = True
        self._wake.set()

    def _take_snapshots(self) -> tuple[Snapshot, ...]:
        own = tuple(run.snapshot for run in self._run_set.shown)
        if self._others is None:
            return own
        real = (run for run in own if run.origin is not Origin.PLACEHOLDER)
        return (*real, *self._others.snapshots)

    def _snapshot_of(self, path: Path) -> Snapshot | None:
        """None once the run is no longer watched."""
        if self._closed.is_set():
            return None
        return next((run for run in self.snapshots if run.path == path), None)

    def _watch(self) -> None:
        stages = (
            self._collect,
            self._take_jobs,
            self._judge,
            self._publish,
            self._reader.follow_file_events,
            self._start_reads,
            self._start_text_reads,
        )
        while not self._closed.is_set():
            self._wake.clear()
            has_failed = False
            # A fault in one stage must not keep the others from running.
            for stage in stages:
                try:
                    stage()
                except Exception as error:
                    self.note_failure(failure("watching", error))
                    has_failed = True
            if has_failed:
                self._closed.wait(_REST_AFTER_FAILURE_SECONDS)
            elif not self._touched:
                self._wake.wait(self._wake_in)

    def _collect(self) -> None:
        self._touched.update(dict.fromkeys(self._reader.collect()))
        self._touched.update(dict.fromkeys(self._text_reader.collect()))

    def _take_jobs(self) -> None:
        for problem in self._jobs.take_problems():
            self.note_failure(problem)
        news = self._jobs.news
        if news is not self._job_news:
            self._job_news = news
            for run in self._run_set.take_jobs(news.report):
                self._touched[run] = None
                self._reader.notice_job(run)
        if self.ready and not self.knows_jobs and news.searched is not None:
            self.knows_jobs = all(run.path in news.searched for run in self._run_set.shown)
            self._has_news |= self.knows_jobs

    def _judge(self) -> None:
        """Each run gets one batch of rows a turn, so a long one holds up no other."""
        now = steady_time()
        touched = [run for run in self._touched if not self._run_set.awaits_division(run)]
        for run in touched:
            self._has_news |= run.advance(now)
        self._touched = {run: None for run in touched if run.is_judging}
        if not (self.ready or self._touched or self._awaits_jobs) and self._reader.has_read_all:
            self._run_set.end_start()
            if self._run_set.wanted.falls_back and self._run_set.is_empty:
                self._jobs.list_slurm_jobs()
            self._has_loaded = True
            self._loaded_at = now
            self._has_news = True

    @property
    def _awaits_jobs(self) -> bool:
        """Which paths are shown depends on the jobs, so those are listed first."""
        is_listed = self._job_news.searched is not None or self._jobs.is_hung
        return self._run_set.wanted.listed and not is_listed

    def _publish(self) -> None:
        has_news = self._has_news or self._others_have_news
        if not has_news and self._run_set.candidates is self._published_candidates:
            return
        self._has_news = False
        self._others_have_news = False
        self._published_candidates = self._run_set.candidates
        self._candidate_count = len(self._run_set.candidates)
        self._jobs.tell([run.files for run in self._run_set.shown if run.files])
        self.snapshots = self._take_snapshots()
        if self._has_loaded:
            self._is_ready.set()
        for listener in self._listeners:
            try:
                listener(self.snapshots)
            except Exception as error:
                self.note_failure(failure("telling of a change", error))

    def _start_reads(self) -> None:
        self._wake_in = reader.RESCAN_SECONDS if self._awaits_jobs else self._reader.start_due()

    def _start_text_reads(self) -> None:
        wait = self._loaded_at + self.text_delay_seconds - steady_time()
        self._wake_in = min(self._wake_in, wait if wait > 0 else self._text_reader.start_due())

    def note_failure(self, problem: object) -> None:
        notice = str(problem)
        if notice not in self.failures:
            self.failures = (*self.failures, notice)[-_MOST_FAILURES:]
            with suppress(Exception):
                self.on_failure(notice)
