"""Calls that may never return, since a file system can hang for ever."""

import os
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Generic, TypeVar

from rlwatch_tui.sources.clocks import steady_time
from rlwatch_tui.sources.feed import ReadProgress
from rlwatch_tui.sources.problem import Problem

Result = TypeVar("Result")


class _CancelledError(BaseException):
    """Unwinds a long read, past the guards against faulty readers."""


class _Threads:
    """Runs each piece of work at once, on a thread that has nothing else to do.

    One idle thread is kept, since starting a thread costs more than polling a quiet run.
    """

    def __init__(self) -> None:
        self._reset()
        # A forked child has none of its parent's threads.
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._for_idle_thread: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._lock = threading.Lock()
        self._has_idle_thread = False

    def run(self, work: Callable[[], None]) -> None:
        with self._lock:
            if not self._has_idle_thread:
                threading.Thread(target=self._serve, name="rlwatch-reader", daemon=True).start()
            self._has_idle_thread = False
            self._for_idle_thread.put(work)

    def _serve(self) -> None:
        while True:
            self._for_idle_thread.get()()
            with self._lock:
                if self._has_idle_thread:
                    return
                self._has_idle_thread = True


_THREADS = _Threads()


class BackgroundCall(Generic[Result]):
    """Runs on a thread that can be left behind."""

    def __init__(
        self,
        path: Path,
        work: Callable[[ReadProgress], Result],
        on_end: Callable[[], None] = lambda: None,
    ) -> None:
        self.began_at = steady_time()
        self.ended_at: float | None = None
        self.share_done = 0.0
        # What it waits for, and since when. None while it only computes, which cannot hang.
        self._waiting: tuple[Path, float] | None = (path, self.began_at)
        self._outcome: Result | Exception = RuntimeError("the call has not ended")
        self._is_cancelled = False
        self._has_ended = threading.Event()
        _THREADS.run(partial(self._run, work, on_end))

    def result(self) -> Result:
        """What the work returned. If it raised an error, so does this."""
        if isinstance(self._outcome, Exception):
            raise self._outcome
        return self._outcome

    def hang(self, patience: float) -> Problem | None:
        """Set if it has waited for one file for more than so many seconds."""
        waiting = self._waiting
        if self.ended_at is None and waiting and steady_time() - waiting[1] > patience:
            return Problem(waiting[0], "it does not answer; is its file system hung?")
        return None

    def wait(self, patience: float) -> Problem | None:
        """Wait for its end, or until it hangs."""
        while not self._has_ended.wait(patience / 4):
            if hang := self.hang(patience):
                return hang
        return None

    def cancel(self) -> None:
        self._is_cancelled = True

    def _run(self, work: Callable[[ReadProgress], Result], on_end: Callable[[], None]) -> None:
        try:
            self._outcome = work(self._note_progress)
        except _CancelledError:
            return
        except Exception as error:
            self._outcome = error
        self.ended_at = steady_time()
        self._has_ended.set()
        on_end()

    def _note_progress(self, path: Path | None, share_done: float) -> None:
        if self._is_cancelled:
            raise _CancelledError
        self._waiting = (path, steady_time()) if path else None
        self.share_done = share_done
