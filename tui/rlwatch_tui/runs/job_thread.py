"""The thread on which processes are looked at and signalled."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import NamedTuple

from rlwatch_tui.sources.jobs.provider import JobReport, RunFiles, Stopping, Wanted
from rlwatch_tui.sources.jobs.providers import Providers
from rlwatch_tui.sources.jobs.status import JobStatus
from rlwatch_tui.sources.problem import Problem
from rlwatch_tui.text.debug_log import failure

# A job's command line names folders, so looking at it can hang as reading can.
PATIENCE_SECONDS = 10.0
_POLL_SECONDS = 1.0
# A row in a tmux pane brings no file event, so only a poll gets it to the screen.
_PANE_POLL_SECONDS = 0.25
# The search for a given run's job waits this long, so that the first frame comes sooner.
_FIRST_SEARCH_SECONDS = 1.0
# Scanning processes is slow: rescan this often while runs change, and else once a minute.
_SEARCH_SECONDS = 4.5
_QUIET_SEARCH_SECONDS = 60.0
_LEAST_SEARCH_SECONDS = 0.5
_PROCESSES = Path("processes")
NO_ANSWER = Problem(_PROCESSES, "looking at them takes too long; is a file system hung?")


def search_failure(error: Exception) -> Problem:
    return Problem(_PROCESSES, failure("the search for jobs", error))


class JobNews(NamedTuple):
    report: JobReport = JobReport()
    # The runs whose jobs the last search looked for; None until the first has ended.
    searched: frozenset[Path] | None = None


class JobThread:
    """Keeps `news` up to date, and calls `wake` when it changes."""

    def __init__(self, wanted: Wanted, wake: Callable[[], None]) -> None:
        self.news = JobNews()
        self._report = JobReport()
        self._wanted = wanted
        self._wake = wake
        self._runs: Sequence[RunFiles] = ()
        self._runs_have_changed = False
        self._searched_at = -math.inf
        self._last_searched: frozenset[object] | None = None
        self._provider: Providers | None = None
        self._commands: SimpleQueue[Callable[[Providers], None]] = SimpleQueue()
        self._failures: SimpleQueue[Problem] = SimpleQueue()
        self._is_closed = False
        self._busy_since: float | None = None
        self._thread = threading.Thread(target=self._work, name="rlwatch-jobs", daemon=True)

    @property
    def is_hung(self) -> bool:
        since = self._busy_since
        return since is not None and time.monotonic() - since > PATIENCE_SECONDS

    def start(self) -> None:
        if self._wanted.attach or self._wanted.listed:
            self._thread.start()

    def close(self) -> None:
        self._is_closed = True

    def tell(self, runs: Sequence[RunFiles]) -> None:
        """Call when any run has changed."""
        was_searched = self._has_searched(self._runs)
        self._runs = runs
        self._runs_have_changed = True
        if was_searched and not self._has_searched(runs):
            self._commands.put(lambda _: None)

    def list_slurm_jobs(self) -> None:
        self._searched_at = -math.inf
        self._commands.put(Providers.list_slurm_jobs)

    def take_problems(self) -> list[Problem]:
        """What has gone wrong since the last call, or still is wrong."""
        problems = []
        while not self._failures.empty():
            problems.append(self._failures.get())
        if self.is_hung:
            problems.append(NO_ANSWER)
        if self.news.report.problem:
            problems.append(self.news.report.problem)
        return problems

    def stop(self, path: Path, job: JobStatus) -> Stopping | str:
        """Signal a run's job, and wait for that. Returns why it was not signalled, if so."""
        answer: SimpleQueue[Stopping | str] = SimpleQueue()
        asked_at = time.monotonic()

        def signal(provider: Providers) -> None:
            # The user has been told by now that it failed, and the grounds are stale.
            if time.monotonic() - asked_at > PATIENCE_SECONDS:
                return
            try:
                (run,) = (run for run in self._runs if run.path == path)
                answer.put(provider.stop(run, job))
            except Exception as error:
                answer.put(failure("signalling it", error))

        self._commands.put(signal)
        try:
            return answer.get(timeout=2 * PATIENCE_SECONDS)
        except Empty:
            return str(NO_ANSWER)

    def _work(self) -> None:
        command = None if self._wanted.listed else self._next_command()
        while not self._is_closed:
            self._busy_since = time.monotonic()
            if command:
                self._guarded(command)
            searched = self._search() if self._search_is_due() else self.news.searched
            if self._provider:
                self._guarded(self._poll)
            self._busy_since = None
            news = JobNews(self._report, searched)
            if news != self.news:
                self.news = news
                self._wake()
            command = self._next_command()
        if self._provider:
            self._provider.close()

    def _next_command(self) -> Callable[[Providers], None] | None:
        if self._report.copies_a_pane:
            wait = _PANE_POLL_SECONDS
        elif self._wanted.slurm or any(status.alive for status in self._report.statuses.values()):
            wait = _POLL_SECONDS
        elif not self._has_searched(self._runs):
            wait = _FIRST_SEARCH_SECONDS
        else:
            wait = _SEARCH_SECONDS
        try:
            return self._commands.get(timeout=wait)
        except Empty:
            return None

    def _has_searched(self, runs: Sequence[RunFiles]) -> bool:
        """Whether the last search knew all that bears on who writes these runs."""
        searched = self._last_searched
        return searched is not None and all(_grounds(run) in searched for run in runs)

    def _search_is_due(self) -> bool:
        if not self._has_searched(self._runs):
            has_rested = time.monotonic() - self._searched_at > _LEAST_SEARCH_SECONDS
            return has_rested and bool(self._wanted.listed or self._runs)
        # A job that takes up a run mostly shows in the run's files.
        is_quiet = not self._runs_have_changed and all(run.logs for run in self._runs)
        wait = _QUIET_SEARCH_SECONDS if is_quiet and not self._wanted.listed else _SEARCH_SECONDS
        return time.monotonic() - self._searched_at >= wait

    def _search(self) -> frozenset[Path]:
        self._runs_have_changed = False
        runs = self._runs
        self._last_searched = frozenset(map(_grounds, runs))
        self._guarded(lambda provider: provider.search(runs))
        self._searched_at = time.monotonic()
        return frozenset(run.path for run in runs)

    def _poll(self, provider: Providers) -> None:
        self._report = provider.poll(self._runs)

    def _guarded(self, command: Callable[[Providers], None]) -> None:
        try:
            self._provider = self._provider or Providers(self._wanted, watching=True)
            command(self._provider)
        except Exception as error:
            self._failures.put(search_failure(error))
            self._wake()


def _grounds(run: RunFiles) -> object:
    return run.path, run.live_logs, run.halted_since
