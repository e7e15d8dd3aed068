"""What the user can have done to a run. Each of these may block, so none is for the monitor."""

import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import Enum
from pathlib import Path
from typing import NamedTuple

from rlwatch_tui.alerts.liveness.checks import HALTS, State
from rlwatch_tui.runs import keeping
from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.sources.find.checkpoints import Checkpoint
from rlwatch_tui.sources.formats.opening import open_log
from rlwatch_tui.sources.jobs.provider import Stopping
from rlwatch_tui.sources.jobs.status import JobStatus
from rlwatch_tui.sources.run_data import Console, StopRequest
from rlwatch_tui.sources.stop_record import record_path, write_record
from rlwatch_tui.text.formatting import plain, reason, seconds
from rlwatch_tui.trainers.choice import setting

# Rows that were on their way, and a last step, may come for this long after a stop.
GRACE_SECONDS = 10.0
# After that, a job that is seen to make steps this many more times is still training.
_ARRIVALS_OF_A_FAILED_STOP = 2
# A signalled job that is silent but there is reported after this long. torchrun takes up to 30 s.
PATIENCE_SECONDS = 45.0
# It may be saving, so it is watched for this long in all.
_LONGEST_WATCH_SECONDS = 600.0
_POLL_SECONDS = 0.1
_WHAT_GIVES_PROOF = (
    "give it a console log of its own or report_to=tensorboard, or add LiveLog(stoppable=True)"
)


class StopMeans(Enum):
    CALLBACK = "callback"
    SIGNAL = "signal"


class StopPlan(NamedTuple):
    # How the job would be stopped, or why it cannot be.
    text: str
    means: StopMeans | None = None


class StopStage(Enum):
    UNDER_WAY = "under way"
    DONE = "done"
    FAILED = "failed"


class StopNews(NamedTuple):
    stage: StopStage
    # A sentence without its full stop.
    text: str


def plan_stop(run: Snapshot) -> StopPlan:
    if run.remote:
        return StopPlan(f"it runs on {run.remote.host}; stop it from there")
    job = run.job
    request = run.logs.stop_request
    cause = run.verdict.cause
    # A job that has crashed may linger, and hold its GPUs.
    if run.state in (State.FINISHED, State.STOPPED) or (job and job.is_proven and not job.alive):
        return StopPlan("it has ended")
    # A trainer that hangs or has crashed never comes to look for the request.
    is_stuck = run.state in (State.STALLED, State.CRASHED) or (cause and cause.rule in HALTS)
    if request and request.is_writable and not is_stuck:
        text = "all ranks will finish the step and save, and the script will go on after train()"
        return StopPlan(text, StopMeans.CALLBACK)
    if job and job.alive and job.is_proven and not job.refusal:
        deed = "get SIGTERM" if job.pid else "be cancelled with scancel"
        return StopPlan(f"{job.label} will {deed}, {_saving(run, job)}", StopMeans.SIGNAL)
    if job and job.alive:
        why = job.refusal
        remedy = _WHAT_GIVES_PROOF if job.pid else "LiveLog(stoppable=True) stops just this run"
    else:
        why = "no process of yours on this machine writes it"
        remedy = "a trainer with LiveLog(stoppable=True) can be stopped from anywhere"
    if request and not request.is_writable:
        remedy = plain(f"its callback cannot be asked, since {request.path} is not writable")
    return StopPlan(f"{why}; {remedy}")


def _saving(run: Snapshot, job: JobStatus) -> str:
    if setting(run.settings.values, "enable_jit_checkpoint") is True:
        return "and will save first, which may rotate away an older checkpoint"
    if job.handles_sigterm or not job.pid:
        return "and nothing will be saved unless its own handler does so"
    return "and nothing will be saved"


class RunControl:
    def __init__(
        self,
        signal: Callable[[Path, JobStatus], Stopping | str],
        latest: Callable[[Path], Snapshot | None],
    ) -> None:
        self._signal = signal
        self._latest = latest

    def stop(self, run: Snapshot) -> Iterator[StopNews]:
        """Stop a run's job, and watch until it is clear whether that worked."""
        plan = plan_stop(run)
        if plan.means is StopMeans.CALLBACK and run.logs.stop_request:
            yield from self._ask_callback(run, run.logs.stop_request)
        elif plan.means is StopMeans.SIGNAL and run.job:
            yield from self._send_signal(run, run.job)
        else:
            yield _refusal(plan.text)

    def _ask_callback(self, run: Snapshot, request: StopRequest) -> Iterator[StopNews]:
        try:
            request.path.write_text(json.dumps({"rlwatch": 1, "attempt": request.attempt}))
        except OSError as error:
            yield _refusal(plain(f"{request.path}: {reason(error)}"))
            return
        yield StopNews(StopStage.UNDER_WAY, "rlwatch asked the job to save and stop")
        for now, went_on in self._watch(run):
            if now.state.has_ended:
                yield StopNews(StopStage.DONE, f"training ended at step {now.step or 0:,}")
                return
            if went_on or now.state is State.STALLED:
                yield _failure("the job has not followed the request", now)
                return

    def _send_signal(self, run: Snapshot, job: JobStatus) -> Iterator[StopNews]:
        stopping = self._signal(run.path, job)
        if isinstance(stopping, str):
            yield _refusal(stopping)
            return
        record = record_path(run.path, run.path.is_dir())
        _keep_record(record, run, job, has_ended=False)
        yield StopNews(StopStage.UNDER_WAY, f"rlwatch {stopping.deed}")
        began = time.monotonic()
        is_overdue = False
        for now, went_on in self._watch(run):
            waited = time.monotonic() - began
            running = stopping.still_running()
            if not running:
                _keep_record(record, run, job, has_ended=True)
                yield StopNews(StopStage.DONE, f"{stopping.subject} ended")
                return
            if went_on:
                stopping.give_up()
                with suppress(OSError):
                    record.unlink()
                yield _failure(f"{running} went on training", now)
                return
            if waited > PATIENCE_SECONDS and not is_overdue:
                is_overdue = True
                yield _failure(f"{running} did not end within {seconds(waited)}", now)
            if waited > _LONGEST_WATCH_SECONDS:
                return

    def _watch(self, run: Snapshot) -> Iterator[tuple[Snapshot, bool]]:
        """The run from moment to moment, and whether it has gone on training since the call."""
        grace_ends_at = time.monotonic() + GRACE_SECONDS
        arrivals = run.liveness.arrivals
        while now := self._latest(run.path):
            if time.monotonic() < grace_ends_at:
                arrivals = now.liveness.arrivals
            yield now, now.liveness.arrivals >= arrivals + _ARRIVALS_OF_A_FAILED_STOP
            time.sleep(_POLL_SECONDS)

    @staticmethod
    def keep(
        run: Snapshot, checkpoint: Checkpoint, most_copies: int = keeping.MOST_COPIES
    ) -> Iterator[keeping.KeepNews]:
        """Keep a checkpoint from rotation, unless the run has that many kept copies already."""
        return keeping.keep(run, checkpoint, most_copies)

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


def _keep_record(path: Path, run: Snapshot, job: JobStatus, has_ended: bool) -> None:
    # In a folder that cannot be written, only the watchers on this machine learn of the stop.
    with suppress(OSError):
        cause = run.verdict.cause.rule if run.verdict.cause else ""
        write_record(path, job.pid, run.logs.paths, run.step or 0, cause, has_ended)


def _refusal(why: str) -> StopNews:
    return StopNews(StopStage.FAILED, f"rlwatch could not stop the job: {why}")


def _failure(what: str, run: Snapshot) -> StopNews:
    text = f"the stop failed: {what}, and the run is at step {run.step or 0:,}. End it yourself"
    return StopNews(StopStage.FAILED, text)
