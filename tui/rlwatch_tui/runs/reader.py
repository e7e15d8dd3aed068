"""Doing the reading on threads that can be left behind, since a file system can hang for ever."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from queue import SimpleQueue

from rlwatch_tui.runs.run import Run
from rlwatch_tui.runs.run_set import RunSet
from rlwatch_tui.sources.problem import Problem

# After this long with no progress, a read is left to itself and the other runs go on.
PATIENCE_SECONDS = 3.0
_NO_ANSWER = "it does not answer; is its file system hung?"


class StoppedError(BaseException):
    """Unwinds a long read, past the guards against faulty readers."""


class _Worker:
    def __init__(self) -> None:
        self.jobs: SimpleQueue[tuple[Callable[[], object], threading.Event] | None] = SimpleQueue()
        self.error: BaseException | None = None
        threading.Thread(target=self._work, name="rlwatch-reader", daemon=True).start()

    def _work(self) -> None:
        while item := self.jobs.get():
            job, done = item
            try:
                job()
            except BaseException as error:
                self.error = error
            done.set()
            # Hold nothing while idle, or a run that was dropped would stay in memory.
            del item, job


class Reader:
    def __init__(
        self,
        run_set: RunSet,
        on_progress: Callable[[Run, float], None] = lambda *_: None,
        patience: float | None = None,
    ) -> None:
        self._run_set, self._on_progress, self._patience = run_set, on_progress, patience
        self._worker: _Worker | None = None
        # The reads that were left behind, each with the event that its end will set.
        self._left: dict[Run | RunSet, threading.Event] = {}
        self._progress_at = 0.0
        # Our own clock, which does not jump when the system's is set.
        self._clock_offset = time.time() - time.monotonic()

    @property
    def problems(self) -> list[Problem]:
        """What is wrong with the search for runs."""
        hung = [Problem(self._run_set.searching or Path(), _NO_ANSWER)] * self._is_busy(
            self._run_set
        )
        return [*self._run_set.failures, *hung]

    def discover(self) -> None:
        if not self._is_busy(self._run_set):
            self._do(self._run_set, self._run_set.discover, lambda: True)

    def attach_jobs(self) -> None:
        if not self._is_busy(self._run_set):
            self._do(self._run_set, self._run_set.attach_jobs, lambda: True)

    def refresh(self, runs: Iterable[Run]) -> Iterator[tuple[Run, bool]]:
        """Each run, and whether it changed. One that proves to be several is followed by those."""
        queue = deque(runs)
        while queue:
            run = queue.popleft()
            if self._is_busy(run):
                continue
            before, was_left = run.snapshot, self._left.pop(run, None)
            if not self._do(run, partial(self._refresh, run), partial(_is_reading, run)):
                run.note_hang(Problem(run.feed.reading or run.feed.path, _NO_ANSWER))
            elif self._run_set.divide(run):
                known = set(self._run_set.candidates)
                self.discover()
                queue += [each for each in self._run_set.candidates if each not in known]
                continue
            yield run, bool(was_left) or run.snapshot is not before

    def close(self) -> None:
        if self._worker:
            self._worker.jobs.put(None)
            self._worker = None

    def _is_busy(self, subject: Run | RunSet) -> bool:
        return subject in self._left and not self._left[subject].is_set()

    def _refresh(self, run: Run) -> None:
        run.refresh(time.monotonic() + self._clock_offset, partial(self._note_progress, run))

    def _note_progress(self, run: Run, done: float) -> None:
        self._progress_at = time.monotonic()
        if run not in self._left:
            self._on_progress(run, done)
            self._progress_at = time.monotonic()

    def _do(
        self, subject: Run | RunSet, job: Callable[[], object], may_hang: Callable[[], bool]
    ) -> bool:
        """Returns whether the job ended. Judging can take long too, but cannot hang."""
        worker = self._worker = self._worker or _Worker()
        done, self._progress_at = threading.Event(), time.monotonic()
        worker.jobs.put((job, done))
        patience = self._patience or PATIENCE_SECONDS
        while not done.wait(patience / 3):
            if may_hang() and time.monotonic() - self._progress_at > patience:
                self._left[subject] = done
                self.close()
                return False
        error, worker.error = worker.error, None
        if error:
            raise error
        return True


def _is_reading(run: Run) -> bool:
    return run.feed.reading is not None
