"""What the user can have done to a run. Each of these may block, so none is for the monitor."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from rlwatch_tui.alerts.liveness.checks import HALTS, State
from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.sources.formats.opening import open_log
from rlwatch_tui.sources.jobs.status import JobStatus
from rlwatch_tui.sources.run_data import Console
from rlwatch_tui.text.formatting import plain, reason


class StopPlan(NamedTuple):
    # How the job would be stopped, or why it cannot be.
    text: str
    asks_callback: bool = False
    signals: bool = False


def plan_stop(run: Snapshot) -> StopPlan:
    job = run.job
    cause = run.verdict.cause
    # A job that has crashed may linger, and hold its GPUs.
    if run.state in (State.FINISHED, State.STOPPED) or (job and not job.alive):
        return StopPlan("it has ended")
    # A trainer that hangs or has crashed never comes to look for the request.
    is_stuck = run.state in (State.STALLED, State.CRASHED) or (cause and cause.rule in HALTS)
    if run.logs.stop_request and not is_stuck:
        return StopPlan("all ranks will finish the step, save and exit", asks_callback=True)
    if job and not job.refusal:
        return StopPlan(f"PID {job.pid} will get SIGTERM, and nothing will be saved", signals=True)
    why = job.refusal if job else "no process of yours on this machine writes it"
    return StopPlan(f"{why}; a trainer with LiveLog(stoppable=True) can be stopped from anywhere")


class RunControl:
    def __init__(self, signal: Callable[[Path, JobStatus], str | None]) -> None:
        self._signal = signal

    def stop(self, run: Snapshot) -> tuple[bool, str]:
        """Whether the stop is under way, and what to tell the user."""
        plan = plan_stop(run)
        if plan.asks_callback and run.logs.stop_request:
            path, attempt, _ = run.logs.stop_request
            try:
                path.write_text(json.dumps({"rlwatch": 1, "attempt": attempt}))
            except OSError as error:
                return False, plain(f"rlwatch could not stop the job: {path}: {reason(error)}")
            return True, "rlwatch asked the job to save and stop"
        if not (plan.signals and run.job):
            return False, f"rlwatch could not stop the job: {plan.text}"
        if refusal := self._signal(run.path, run.job):
            return False, f"rlwatch could not stop the job: {refusal}"
        return True, f"rlwatch sent SIGTERM to PID {run.job.pid}; nothing was saved"

    @staticmethod
    def console_tail(console: Console, most_bytes: int) -> bytes:
        """The end of what the trainer printed, from the start of a line."""
        if console.lines is not None:
            return b"".join(console.lines)
        with open_log(console.path) as file:
            start = file.seek(max(os.fstat(file.fileno()).st_size - most_bytes, 0))
            data = file.read(most_bytes)
        if start:
            return data.partition(b"\n")[2] or data
        return data
