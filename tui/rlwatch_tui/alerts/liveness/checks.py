"""The checks that follow the clock and the machine, not the rows: stall, crash and disk space."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import ClassVar, NamedTuple

from rlwatch_tui.alerts.alert import Alert, Severity, Traits, Wording, plain_wording
from rlwatch_tui.alerts.liveness.wording import (
    CRASH_TRAITS,
    DISK_TRAITS,
    STALL_TRAITS,
    Machine,
    crash_wording,
    disk_wording,
    stall_wording,
)
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.store.errors import VANISHED, Error, Fatality
from rlwatch_tui.text.debug_log import failure

STALL, CRASH, DISK = "stall", "crash", "disk-space"
# The alerts which say that the trainer is no longer at work.
HALTS = (STALL, CRASH)
_DAY = 24 * 3600
# For each kind of error, the usual gaps and the seconds of silence that make it a crash.
_ERROR_WAITS = {
    Fatality.NEARLY_SURE: (1.5, 15.0),
    Fatality.LIKELY: (3.0, 15.0),
    Fatality.POSSIBLE: (5.0, 60.0),
}


class State(Enum):
    WAITING = "waiting"
    RUNNING = "running"
    FINISHED = "finished"
    STALLED = "stalled"
    STOPPED = "stopped"
    CRASHED = "crashed"
    UNKNOWN = "unknown"

    @property
    def has_ended(self) -> bool:
        return self in (State.FINISHED, State.STOPPED, State.CRASHED)


class Activity(NamedTuple):
    step: int | None
    finished: bool
    # Seconds since the trainer last made progress.
    silence: float
    # These five are as in `Pace`.
    usual_gap: float | None = None
    longest_gap: float = 0.0
    trusted: bool = False
    due_pause: float | None = None
    starting: bool = False
    # A folder, as opposed to a lone file, which is more likely a copy.
    looks_live: bool = False
    # The error that the console log ends with, and the seconds since the last such text.
    error: Error | None = None
    error_age: float = 0.0
    # False for a command that looks once, and so cannot wait to see what follows an error.
    watching: bool = False
    # If every log holds rows back: the silence that they show for certain.
    proven_silence: float = math.inf
    # Whether the job's process is there; None if it is not known.
    alive: bool | None = None
    # It ends, or has ended, because we asked it to.
    was_stopped: bool = False
    machine: Machine = Machine()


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
    # While there is no pace to go by, a stall takes this many times `least_seconds`, and a fatal
    # error this part of it.
    starting_factor: float = 12.0
    starting_error_share: float = 0.4

    def __post_init__(self) -> None:
        self.state = State.WAITING
        self.alerts: tuple[Alert, ...] = ()
        # An error that looks fatal, while we wait to see whether the trainer goes on.
        self.suspected: Error | None = None
        self.wording_failure: str | None = None

    def observe(self, activity: Activity, past: Past) -> bool:
        """Returns whether the state or the alerts changed."""
        before = (self.state, self.alerts, self.suspected)
        if activity.alive is False:
            activity = activity._replace(error=_last_error(activity))
        self.state, error, step = self.state_of(activity), activity.error, activity.step or 0
        waits = error and error.fatality >= Fatality.LIKELY and not self.state.has_ended
        self.suspected = error if waits else None
        stall = crash = None
        if self.state is State.STALLED:
            gap = None if activity.starting else activity.usual_gap
            stall = self._worded(
                STALL_TRAITS,
                step,
                lambda: stall_wording(step, activity.silence, gap, activity.machine),
            )
        elif error and self.state is State.CRASHED:
            crash = self._worded(CRASH_TRAITS, step, lambda: crash_wording(step, error, past))
        self._track(STALL, STALL_TRAITS, step, stall)
        self._track(CRASH, CRASH_TRAITS, step, crash)
        lacks_room = not self.state.has_ended and activity.machine.lacks_room
        disk = disk_wording(activity.machine, past) if lacks_room else None
        self._track(DISK, DISK_TRAITS, step, disk, Severity.WARNING)
        return before != (self.state, self.alerts, self.suspected)

    def state_of(self, activity: Activity) -> State:
        error, patience = activity.error, self._patience(activity)
        if activity.was_stopped and (activity.finished or activity.alive is False):
            return State.STOPPED
        if error and self._has_stopped(error, activity, patience):
            return State.STOPPED if error.is_stop else State.CRASHED
        if activity.finished:
            return State.FINISHED
        if not activity.alive and activity.silence > max(_DAY, patience if activity.trusted else 0):
            return State.STOPPED
        if activity.trusted and activity.silence > patience:
            return State.STALLED if activity.proven_silence > patience else State.UNKNOWN
        if activity.step is None:
            return State.WAITING
        if activity.alive:
            return State.RUNNING
        fresh = (
            activity.looks_live and activity.silence < self.least_seconds * self.unannounced_factor
        )
        return (
            State.RUNNING
            if (activity.trusted and activity.usual_gap)
            or fresh
            or (activity.trusted and activity.watching)
            else State.UNKNOWN
        )

    def _has_stopped(self, error: Error, activity: Activity, patience: float) -> bool:
        """An error alone is never enough: the silence after it must be unusual for this run."""
        is_fatal = error.fatality >= Fatality.LIKELY
        waits = (activity.watching or activity.alive) and error.fatality is not Fatality.CERTAIN
        if is_fatal and (not waits or activity.silence > patience):
            return True
        if error.fatality is Fatality.SURVIVED_BEFORE:
            return activity.trusted and activity.error_age > patience
        if activity.starting or activity.usual_gap is None:
            wait = self.least_seconds * self.starting_error_share if is_fatal else patience
        else:
            gaps, seconds = _ERROR_WAITS[error.fatality]
            wait = max(seconds, gaps * activity.usual_gap)
            if error.fatality is not Fatality.NEARLY_SURE:
                wait = max(wait, 1.5 * activity.longest_gap) + 2 * (activity.due_pause or 0)
        return activity.error_age >= min(wait, patience)

    def _patience(self, activity: Activity) -> float:
        gap = activity.usual_gap or 0
        patience = max(self.least_seconds, self.gaps * gap)
        if activity.starting or activity.usual_gap is None:
            return max(
                patience * self.unannounced_factor, self.least_seconds * self.starting_factor
            )
        if activity.due_pause is None:
            return patience * self.unannounced_factor
        if activity.due_pause == math.inf:
            return max(
                patience, self.first_pause_seconds, min(self.first_pause_gaps * gap, _DAY / 4)
            )
        return patience + 2 * activity.due_pause

    def _worded(self, traits: Traits, step: int, word: Callable[[], Wording]) -> Wording:
        try:
            return word()
        except Exception as error:
            self.wording_failure = failure("the wording of an alert", error)
            return plain_wording(traits, step)

    def _track(
        self,
        rule: str,
        traits: Traits,
        step: int,
        wording: Wording | None,
        severity: Severity = Severity.CRITICAL,
    ) -> None:
        others = tuple(a for a in self.alerts if not (a.rule == rule and a.current))
        firing = next((a for a in self.alerts if a.rule == rule and a.current), None)
        if wording and rule not in self.muted:
            fresh = Alert(rule, {severity: step}, severity, step, step, None, wording, traits)
            alert = firing._replace(wording=wording) if firing else fresh
            self.alerts = (*(other for other in others if other.id != alert.id), alert)
        elif firing:
            self.alerts = (*others, firing.resolved_at(step))


def _last_error(activity: Activity) -> Error | None:
    """What a job that has ended died of. A traceback that may be a sandbox's is not blamed."""
    error = activity.error
    if error and (error.fatality >= Fatality.LIKELY or error.is_stop):
        return error._replace(fatality=Fatality.CERTAIN)
    return None if activity.finished else VANISHED
