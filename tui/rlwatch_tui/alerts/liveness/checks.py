"""The checks that follow the clock, the machine and the scheduler, and not the rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import ClassVar, NamedTuple

from rlwatch_tui.alerts.alert import Alert, Severity, Traits, Wording, plain_wording
from rlwatch_tui.alerts.liveness.time_limit import (
    TIME_LIMIT,
    TIME_LIMIT_TRAITS,
    Deadline,
    time_limit_wording,
)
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

STALL = "stall"
CRASH = "crash"
DISK = "disk-space"
# The alerts which say that the trainer is no longer at work.
HALTS = (STALL, CRASH)
_DAY = 24 * 3600
# A log that times its steps shows its pauses too, so less is allowed for one that is unannounced.
_STATED_FACTOR = 1.6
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


class Pace(NamedTuple):
    seconds_per_step: float | None = None
    # The usual time between two pieces of news, and the longest of late.
    usual_gap: float | None = None
    longest_gap: float = 0.0
    # The longest that an evaluation or a save has taken, if one is due now. Infinite if one is
    # due for the first time, and None if the log does not say when they are due.
    due_pause: float | None = None
    # An attempt has begun, and its first step is still to come.
    starting: bool = False
    # The log gives each step's time, and the longest evaluation and save that it has timed.
    is_stated: bool = False
    longest_pause: float = 0.0


class Activity(NamedTuple):
    step: int | None
    finished: bool
    # Seconds since the trainer last made progress.
    silence: float
    pace: Pace = Pace()
    # The files' times are those of the run, and not of a copy.
    trusted: bool = False
    # A folder, as opposed to a lone file, which is more likely a copy.
    looks_live: bool = False
    # The error that the console log ends with, and the seconds since the last such text.
    error: Error | None = None
    error_age: float = 0.0
    # False for a command that looks once, and so cannot wait to see what follows an error.
    watching: bool = False
    # If every log holds rows back: the silence that they show for certain.
    proven_silence: float = math.inf
    # False while a read of the logs hangs or fails.
    is_readable: bool = True
    # Whether the job's process is there; None if it is not known.
    alive: bool | None = None
    # It ends, or has ended, because we asked it to.
    was_stopped: bool = False
    machine: Machine = Machine()
    # It waits in a scheduler's queue.
    is_queued: bool = False
    # The scheduler is about to say what the error means.
    awaits_scheduler: bool = False
    deadline: Deadline | None = None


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

    def observe(self, activity: Activity, past: Past) -> None:
        if activity.alive is False:
            activity = activity._replace(error=_last_error(activity))
        self.state = self.state_of(activity)
        error = activity.error
        step = activity.step or 0
        looks_fatal = error is not None and error.fatality >= Fatality.LIKELY
        self.suspected = error if looks_fatal and not self.state.has_ended else None
        stall = crash = disk = None
        if self.state is State.STALLED:
            stall = self._worded(STALL_TRAITS, step, lambda: _stall_wording(activity))
        elif error and self.state is State.CRASHED:
            crash = self._worded(CRASH_TRAITS, step, lambda: crash_wording(step, error, past))
        if activity.machine.lacks_room and not self.state.has_ended:
            disk = disk_wording(activity.machine, past)
        self._track(
            TIME_LIMIT, TIME_LIMIT_TRAITS, step, self._time_limit(activity, past), Severity.WARNING
        )
        self._track(STALL, STALL_TRAITS, step, stall)
        self._track(CRASH, CRASH_TRAITS, step, crash)
        self._track(DISK, DISK_TRAITS, step, disk, Severity.WARNING)

    def _time_limit(self, activity: Activity, past: Past) -> Wording | None:
        pace = activity.pace
        if (
            not (activity.deadline and pace.seconds_per_step)
            or pace.starting
            or self.state.has_ended
        ):
            return None
        is_on = any(alert.rule == TIME_LIMIT and alert.current for alert in self.alerts)
        return time_limit_wording(activity.deadline, pace.seconds_per_step, past, is_on)

    def state_of(self, activity: Activity) -> State:
        if activity.is_queued:
            return State.WAITING
        error = None if activity.awaits_scheduler else activity.error
        patience = self._patience(activity.pace)
        if activity.was_stopped and (activity.finished or activity.alive is False):
            return State.STOPPED
        if error and self._has_stopped(error, activity, patience):
            # A launcher prints a traceback when it is signalled.
            is_ours = activity.was_stopped and not activity.alive
            return State.STOPPED if error.is_stop or is_ours else State.CRASHED
        if activity.finished:
            return State.FINISHED
        if not activity.alive and activity.silence > max(_DAY, patience if activity.trusted else 0):
            return State.STOPPED
        if activity.trusted and activity.silence > patience:
            return State.STALLED if activity.proven_silence > patience else State.UNKNOWN
        if activity.step is None:
            return State.WAITING
        has_rhythm = activity.trusted and (activity.pace.usual_gap or activity.watching)
        is_fresh = activity.silence < self.least_seconds * self.unannounced_factor
        if activity.alive or has_rhythm or (activity.looks_live and is_fresh):
            return State.RUNNING
        return State.UNKNOWN

    def _has_stopped(self, error: Error, activity: Activity, patience: float) -> bool:
        """An error alone is never enough: the silence after it must be unusual for this run."""
        pace = activity.pace
        is_fatal = error.fatality >= Fatality.LIKELY
        waits = (activity.watching or activity.alive) and error.fatality is not Fatality.CERTAIN
        if is_fatal and (not waits or activity.silence > patience):
            return True
        if error.fatality is Fatality.SURVIVED_BEFORE:
            return activity.trusted and activity.error_age > patience
        if pace.starting or pace.usual_gap is None:
            wait = self.least_seconds * self.starting_error_share if is_fatal else patience
        else:
            gaps, seconds = _ERROR_WAITS[error.fatality]
            wait = max(seconds, gaps * pace.usual_gap)
            if error.fatality is not Fatality.NEARLY_SURE:
                wait = max(wait, 1.5 * pace.longest_gap) + 2 * (pace.due_pause or 0)
        return activity.error_age >= min(wait, patience)

    def _patience(self, pace: Pace) -> float:
        """The seconds of silence that make a stall."""
        gap = pace.usual_gap or 0
        patience = max(self.least_seconds, self.gaps * gap)
        if pace.starting or pace.usual_gap is None:
            while_starting = self.least_seconds * self.starting_factor
            return max(patience * self.unannounced_factor, while_starting)
        if pace.due_pause is None:
            allowed = patience * self.unannounced_factor
            if pace.is_stated:
                allowed = min(allowed, max(self.first_pause_seconds, _STATED_FACTOR * patience))
            return max(allowed, patience + 2 * pace.longest_pause)
        if pace.due_pause == math.inf:
            by_pace = min(self.first_pause_gaps * gap, _DAY / 4)
            return max(patience, self.first_pause_seconds, by_pace)
        return patience + 2 * pace.due_pause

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


def _stall_wording(activity: Activity) -> Wording:
    gap = None if activity.pace.starting else activity.pace.usual_gap
    step = activity.step or 0
    return stall_wording(step, activity.silence, gap, activity.machine, activity.is_readable)


def _last_error(activity: Activity) -> Error | None:
    """What a job that has ended died of. A traceback that may be a sandbox's is not blamed."""
    error = activity.error
    if error and (error.fatality >= Fatality.LIKELY or error.is_stop):
        return error._replace(fatality=Fatality.CERTAIN)
    return None if activity.finished else VANISHED
