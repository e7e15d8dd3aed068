"""Whether the trainer is still there: the `stall` and `crash` checks, which follow the clock."""

import math
from dataclasses import dataclass
from enum import Enum
from typing import ClassVar, NamedTuple

from rlwatch_tui.alerts.alert import Alert, Severity, Traits, Wording
from rlwatch_tui.alerts.liveness.wording import (
    CRASH_TRAITS,
    STALL_TRAITS,
    crash_wording,
    stall_wording,
)
from rlwatch_tui.alerts.past import Past

STALL, CRASH = "stall", "crash"
_DAY = 24 * 3600


class State(Enum):
    WAITING = "waiting"
    RUNNING = "running"
    FINISHED = "finished"
    STALLED = "stalled"
    STOPPED = "stopped"
    CRASHED = "crashed"
    UNKNOWN = "unknown"


class Activity(NamedTuple):
    step: int | None
    finished: bool
    # Seconds since the trainer was last heard from, and how long that usually is.
    silence: float
    usual_gap: float | None = None
    # These two are as in `Pace`.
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

    def observe(self, activity: Activity, past: Past) -> bool:
        """Returns whether the state or the alerts changed."""
        before = (self.state, self.alerts)
        self.state = self._state(activity)
        step, stall, crash = activity.step or 0, None, None
        if self.state is State.STALLED:
            stall = stall_wording(step, activity.silence, activity.usual_gap or 0, past)
        elif self.state is State.CRASHED:
            crash = crash_wording(step, activity.error or "", past)
        self._track(STALL, STALL_TRAITS, step, stall)
        self._track(CRASH, CRASH_TRAITS, step, crash)
        return before != (self.state, self.alerts)

    def _state(self, activity: Activity) -> State:
        if activity.error is not None:
            if activity.error.startswith("KeyboardInterrupt"):
                return State.STOPPED
            if activity.fatal or activity.silence >= self.caught_gaps * (activity.usual_gap or 0):
                return State.CRASHED
        if activity.finished:
            return State.FINISHED
        if activity.step is None:
            return State.WAITING
        known = activity.trusted and activity.usual_gap is not None
        patience = self._patience(activity)
        if activity.silence > max(_DAY, patience if known else 0):
            return State.STOPPED
        if not known:
            return (
                State.RUNNING
                if activity.looks_live and activity.silence < patience
                else State.UNKNOWN
            )
        return State.STALLED if activity.silence > patience else State.RUNNING

    def _patience(self, activity: Activity) -> float:
        gap = activity.usual_gap or 0
        patience = max(self.least_seconds, self.gaps * gap)
        if activity.due_pause is None:
            return patience * self.unannounced_factor
        if activity.due_pause == math.inf:
            return max(
                patience, self.first_pause_seconds, min(self.first_pause_gaps * gap, _DAY / 4)
            )
        return patience + 2 * activity.due_pause

    def _track(self, rule: str, traits: Traits, step: int, wording: Wording | None) -> None:
        others = tuple(a for a in self.alerts if not (a.rule == rule and a.current))
        firing = next((a for a in self.alerts if a.rule == rule and a.current), None)
        if wording and rule not in self.muted:
            raised = {Severity.CRITICAL: step}
            fresh = Alert(rule, raised, Severity.CRITICAL, step, step, None, wording, traits)
            alert = firing._replace(wording=wording) if firing else fresh
            self.alerts = (*(other for other in others if other.id != alert.id), alert)
        elif firing:
            self.alerts = (*others, firing.resolved_at(step))
