"""Whether the trainer is still there: the `stall` and `crash` checks, which follow the clock."""

import math
import re
from dataclasses import dataclass, replace
from enum import Enum
from typing import ClassVar, NamedTuple

from rlwatch_tui.alerts.advice import advise
from rlwatch_tui.alerts.alert import Alert, Severity, Traits, Wording
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.store.roles import Role
from rlwatch_tui.text import duration, non_finite, plain, seconds

STALL, CRASH = "stall", "crash"
_DAY = 24 * 3600
TRAITS = {
    STALL: Traits(
        "Nothing has been logged for far longer than this run's own rhythm. The trainer has hung "
        "or been killed, and may still hold its GPUs.",
        "the log went silent",
        go_back=True,
    ),
    CRASH: Traits("The console log ends with a fatal error.", "the trainer crashed", go_back=True),
}


class State(Enum):
    WAITING = "waiting"
    RUNNING = "running"
    FINISHED = "finished"
    STALLED = "stalled"
    STOPPED = "stopped"
    CRASHED = "crashed"
    UNKNOWN = "unknown"


class Pulse(NamedTuple):
    step: int | None
    finished: bool
    # Seconds since the trainer was last heard from, and how long that usually is.
    silence: float
    usual_gap: float | None = None
    # These two are as in `Rhythm`.
    trusted: bool = False
    due_pause: float | None = None
    # A folder, as opposed to a lone file, which is more likely a copy.
    looks_live: bool = False
    # The error that the console log ends with, and whether it is sure to have been fatal.
    error: str | None = None
    fatal: bool = False


@dataclass
class Liveness:
    settings: ClassVar[tuple[str, ...]] = ("least_seconds", "gaps")

    muted: frozenset[str] = frozenset()
    # A stall is a silence of this many usual gaps, and at least this long.
    gaps: float = 5.0
    least_seconds: float = 300.0
    # Nothing tells how long the first evaluation or save will take.
    first_pause_seconds: float = 1800.0
    first_pause_gaps: float = 100.0
    # Where the log does not say when those are due, any silence may be one.
    unannounced_factor: float = 3.0
    # An error that may have been caught counts once this many gaps pass with no new step.
    caught_gaps: float = 3.0

    def __post_init__(self) -> None:
        self.state = State.WAITING
        self.alerts: tuple[Alert, ...] = ()

    def observe(self, pulse: Pulse, past: Past) -> bool:
        """Returns whether the state or the alerts changed."""
        before = (self.state, self.alerts)
        self.state = self._state(pulse)
        self._track(STALL, pulse, self.state is State.STALLED and _stall_wording(pulse, past))
        self._track(CRASH, pulse, self.state is State.CRASHED and _crash_wording(pulse, past))
        return before != (self.state, self.alerts)

    def _state(self, pulse: Pulse) -> State:
        if pulse.error is not None:
            if pulse.error.startswith("KeyboardInterrupt"):
                return State.STOPPED
            if pulse.fatal or pulse.silence >= self.caught_gaps * (pulse.usual_gap or 0):
                return State.CRASHED
        if pulse.finished:
            return State.FINISHED
        if pulse.step is None:
            return State.WAITING
        known = pulse.trusted and pulse.usual_gap is not None
        patience = self._patience(pulse)
        if pulse.silence > max(_DAY, patience if known else 0):
            return State.STOPPED
        if not known:
            return State.RUNNING if pulse.looks_live and pulse.silence < patience else State.UNKNOWN
        return State.STALLED if pulse.silence > patience else State.RUNNING

    def _patience(self, pulse: Pulse) -> float:
        gap = pulse.usual_gap or 0
        patience = max(self.least_seconds, self.gaps * gap)
        if pulse.due_pause is None:
            return patience * self.unannounced_factor
        if pulse.due_pause == math.inf:
            return max(
                patience, self.first_pause_seconds, min(self.first_pause_gaps * gap, _DAY / 4)
            )
        return patience + 2 * pulse.due_pause

    def _track(self, rule: str, pulse: Pulse, wording: Wording | bool) -> None:
        step = pulse.step or 0
        others = tuple(a for a in self.alerts if not (a.rule == rule and a.current))
        firing = next((a for a in self.alerts if a.rule == rule and a.current), None)
        if isinstance(wording, Wording) and rule not in self.muted:
            raised, traits = {Severity.CRITICAL: step}, TRAITS[rule]
            fresh = Alert(rule, raised, Severity.CRITICAL, step, step, None, wording, traits)
            alert = replace(firing, wording=wording) if firing else fresh
            self.alerts = (*(other for other in others if other.id != alert.id), alert)
        elif firing:
            self.alerts = (*others, replace(firing, current=None, resolved_step=step))


def _stall_wording(pulse: Pulse, past: Past) -> Wording:
    silence = duration(pulse.silence) if pulse.silence >= 60 else "under a minute"
    usual = f"data usually comes every {seconds(pulse.usual_gap or 0)}"
    return Wording(
        f"No data since step {pulse.step:,}, for {silence}; {usual}. The trainer has likely hung "
        "or been killed.",
        f"silent for {silence}",
        advise(
            past,
            "See if it is alive (nvidia-smi, squeue); read its last output.",
            "If it hangs, py-spy dump --pid PID shows where: often in NCCL or waiting for vLLM.",
        ),
        wasted=0,
    )


def _crash_wording(pulse: Pulse, past: Past) -> Wording:
    error = plain(pulse.error or "an error").rstrip(".")
    advice: tuple[str, ...] = ("Read the end of the console log, fix the error, and resume.",)
    if re.search(r"out of memory|OutOfMemory|oom.kill", error, re.IGNORECASE):
        error = error.partition(". GPU")[0]
        advice = (
            "Lower {micro_batch} or {length_cap}.",
            "Leave more room: lower {sampler_memory}.",
        )
        if "kill" in error:
            advice = ("The host ran out of memory, not the GPU: ask the scheduler for more.",)
    elif "collective operation timeout" in error:
        error = "an NCCL timeout"
        advice = (
            "Find the rank that stopped first; often it waits for vLLM or a reward function.",
        )
    elif "probability tensor" in error:
        advice = (
            "The weights are likely NaN: resume from an earlier checkpoint.",
            "Prefer {bf16} to fp16, and lower {learning_rate}.",
        )
    where = f"after step {pulse.step:,}" if pulse.step else "before its first step"
    message = f"The trainer crashed {where}: {error}."
    gradient = past.at(pulse.step or 0).raw(Role.GRAD_NORM, 1)
    if gradient and not math.isfinite(gradient.values[0]):
        word = non_finite(gradient.values[0])
        message += f" The gradient norm was {word} at step {gradient.steps[0]:,}."
    return Wording(message, error, advise(past, *advice), wasted=0)
