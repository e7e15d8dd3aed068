"""Decides when each run's completions are read. That happens on a thread of its own.

One run is read at a time, and only once its metrics are shown, so nothing waits for text.
"""

import math
import time
from collections.abc import Callable

from rlwatch_tui.runs.background import BackgroundCall
from rlwatch_tui.runs.clues import clues_of
from rlwatch_tui.runs.reader import PATIENCE_SECONDS, RESCAN_SECONDS
from rlwatch_tui.runs.run import Run
from rlwatch_tui.runs.run_set import RunSet
from rlwatch_tui.sources.clocks import steady_time
from rlwatch_tui.sources.feed import ReadProgress
from rlwatch_tui.sources.run_data import RunData
from rlwatch_tui.sources.text.source import TextSource
from rlwatch_tui.store.text import TextFindings
from rlwatch_tui.text.debug_log import failure

# After a read it rests for this many times the CPU time that it took, up to a limit.
_REST_FACTOR = 50
_LONGEST_REST_SECONDS = 20.0
# A run without completions is asked for them this seldom, and only if its logs have changed.
_SEARCH_SECONDS = 5.0
# Completions can be written later than their step's row, but not by more than this.
_LATE_SECONDS = 10.0


class TextTask:
    """One run's source, and when it is due."""

    def __init__(self, run: Run, run_set: RunSet) -> None:
        self.run = run
        self.call: BackgroundCall[TextFindings] | None = None
        self._patterns = run_set.config.patterns
        self._source: TextSource | None = None
        # What the run's logs held when the last read began, and whether it had ended by then.
        self._data: RunData | None = None
        self._had_ended = False
        self._cpu_seconds = 0.0
        self._read_at = -math.inf
        self._news_at = -math.inf

    @property
    def due_at(self) -> float:
        run = self.run
        snapshot = run.snapshot
        if self.call or snapshot.logs.loading is not None or not run.data.has_log:
            return math.inf
        if snapshot.logs.awaits_text:
            return -math.inf
        rest = min(max(_REST_FACTOR * self._cpu_seconds, RESCAN_SECONDS), _LONGEST_REST_SECONDS)
        has_text = bool(run.text.steps)
        if run.data is not self._data:
            return self._read_at + (rest if has_text else max(rest, _SEARCH_SECONDS))
        if self._had_ended or not has_text:
            return math.inf
        quiet_seconds = self._read_at - self._news_at
        if quiet_seconds < _LATE_SECONDS or (self._source and self._source.is_behind):
            return self._read_at + max(rest, _LATE_SECONDS / 2)
        # Between checkpoints, such a run's logs do not tell of new completions.
        if snapshot.logs.only_at_saves or snapshot.logs.is_held_back:
            return self._read_at + max(rest, quiet_seconds / 4)
        return math.inf

    def start(
        self, on_end: Callable[[], None] = lambda: None, is_last: bool = False
    ) -> BackgroundCall[TextFindings]:
        """With `is_last`, or once the run has ended, no work is put off."""
        run = self.run
        clues = clues_of(run.snapshot)
        source = self._source = self._source or TextSource(clues, self._patterns)
        if run.data is not self._data:
            self._news_at = steady_time()
        self._data = run.data
        self._had_ended = run.snapshot.state.has_ended
        may_put_off = not (is_last or self._had_ended)

        def poll(progress: ReadProgress) -> TextFindings:
            began = time.thread_time()
            findings = source.poll(clues, progress, may_put_off)
            self._cpu_seconds = time.thread_time() - began
            return findings

        self.call = BackgroundCall(run.path, poll, on_end)
        return self.call

    def collect(self, patience: float) -> bool:
        """Give the run the result, or say that the read hangs. Returns whether it did either."""
        call = self.call
        assert call is not None
        run = self.run
        if call.ended_at is None:
            hang = call.hang(patience)
            if hang:
                run.take_text(run.text._replace(problem=str(hang)), is_final=True)
            return hang is not None
        self.call = None
        self._read_at = call.ended_at
        try:
            findings = call.result()
        except Exception as error:
            findings = run.text._replace(problem=failure("reading the completions", error))
            self._source = None
        if findings.steps != run.text.steps:
            self._news_at = call.ended_at
        run.take_text(findings, is_final=self._had_ended)
        return True


class TextReader:
    """Its methods are for the monitor's thread, and never block."""

    def __init__(self, run_set: RunSet, wake: Callable[[], None]) -> None:
        self._run_set = run_set
        self._wake = wake
        self._tasks: dict[Run, TextTask] = {}
        self._listed: object = None
        self._running: list[TextTask] = []
        # The running task that does not hang.
        self._current: TextTask | None = None

    def collect(self) -> list[Run]:
        """Returns the runs that were given something."""
        touched = [task for task in self._running if task.collect(PATIENCE_SECONDS)]
        if self._current in touched:
            self._current = None
        self._running = [task for task in self._running if task.call]
        return [task.run for task in touched]

    def start_due(self) -> float:
        """Returns the seconds after which to call again, if nothing wakes the monitor sooner."""
        self._follow_run_set()
        if self._current:
            return RESCAN_SECONDS
        task = min(self._tasks.values(), key=lambda task: task.due_at, default=None)
        wait = task.due_at - steady_time() if task else math.inf
        if task is None or wait > 0:
            return wait
        task.start(self._wake)
        self._current = task
        self._running.append(task)
        return RESCAN_SECONDS

    def close(self) -> None:
        for task in self._running:
            if task.call:
                task.call.cancel()

    def _follow_run_set(self) -> None:
        runs = self._run_set.candidates
        if runs is not self._listed:
            self._listed = runs
            known = self._tasks
            self._tasks = {
                run: known.get(run) or TextTask(run, self._run_set) for run in runs.values()
            }
