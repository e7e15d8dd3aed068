"""Stopping a job, which happens only when the user has asked for it."""

import json
from typing import NamedTuple

from rlwatch_tui.alerts.liveness.checks import HALTS, State
from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.text.formatting import plain, reason


class StopPlan(NamedTuple):
    # How the job would be stopped, or why it cannot be.
    text: str
    asks_callback: bool = False
    signals: bool = False


def plan_stop(run: Snapshot) -> StopPlan:
    process, cause = run.process, run.verdict.cause
    # A job that has crashed may linger, and hold its GPUs.
    if run.state in (State.FINISHED, State.STOPPED) or (process and not process.alive):
        return StopPlan("it has ended")
    # A trainer that hangs or has crashed never comes to look for the request.
    is_stuck = run.state in (State.STALLED, State.CRASHED) or (cause and cause.rule in HALTS)
    if run.stop_request and not is_stuck:
        return StopPlan("all ranks will finish the step, save and exit", asks_callback=True)
    if process and not process.refusal:
        return StopPlan(
            f"PID {process.pid} will get SIGTERM, and nothing will be saved", signals=True
        )
    why = process.refusal if process else "no process of yours on this machine writes it"
    return StopPlan(f"{why}; a trainer with LiveLog(stoppable=True) can be stopped from anywhere")


def stop(run: Snapshot) -> tuple[bool, str]:
    """Whether the stop is under way, and what to tell the user."""
    plan = plan_stop(run)
    if plan.asks_callback and run.stop_request:
        path, attempt = run.stop_request
        try:
            path.write_text(json.dumps({"rlwatch": 1, "attempt": attempt}))
        except OSError as error:
            return False, plain(f"rlwatch could not stop the job: {path}: {reason(error)}")
        return True, "rlwatch asked the job to save and stop"
    failure = run.process.terminate() if plan.signals and run.process else plan.text
    if failure or not run.process:
        return False, f"rlwatch could not stop the job: {failure}"
    return True, f"rlwatch sent SIGTERM to PID {run.process.pid}; nothing was saved"


def stop_notice(run: Snapshot) -> str | None:
    """What someone who gave `--stop-on` should know from the start."""
    plan = plan_stop(run)
    if plan.asks_callback or run.state.has_ended or run.is_placeholder:
        return None
    return f"--stop-on: {run.name}{':' if plan.signals else ' cannot be stopped:'} {plan.text}"
