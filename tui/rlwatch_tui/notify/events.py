"""From a run's successive snapshots to what happened between them."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from rlwatch_tui.alerts.alert import Alert
from rlwatch_tui.alerts.liveness.checks import State
from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.views.json_report import SCHEMA, alert_as_json

RAISED = "raised"
ESCALATED = "escalated"
RESOLVED = "resolved"
FINISHED = "finished"
# The user's command has run.
COMMAND = "command"
# rlwatch has tried to stop the job, or has seen that fail.
STOP = "stop"
# It has seen the job end after that.
STOPPED = "stopped"
# It has kept a checkpoint from rotation, or has failed to.
KEPT = "kept"
NOT_KEPT = "not-kept"
# Another host cannot be reached, or can be again.
LOST = "lost"
RECONNECTED = "reconnected"


@dataclass(frozen=True)
class Event:
    kind: str
    run: Snapshot
    alert: Alert | None = None
    # It was already so when watching began.
    on_attach: bool = False
    time: float = field(default_factory=time.time)

    def as_json(self) -> dict[str, object]:
        return {
            "schema": SCHEMA,
            "event": self.kind,
            "time": self.time,
            "run": self.run.name,
            "path": str(self.run.own_path),
            "host": self.run.remote and self.run.remote.host,
            "alert": alert_as_json(self.alert) if self.alert else None,
            "health": self.run.health.word,
            "summary": self.run.verdict.summary,
        }


class Change(NamedTuple):
    before: Snapshot | None
    run: Snapshot
    on_attach: bool
    # The run's step when watching began. Its text up to there is read later, but is no news.
    old_through: int = -1

    @property
    def finished(self) -> bool:
        was = self.before is not None and _has_finished(self.before)
        return _has_finished(self.run) and not was


def _has_finished(run: Snapshot) -> bool:
    """The last verdict is told once the completions have had their say."""
    return run.state is State.FINISHED and not run.logs.awaits_text


class Changes:
    """Pairs each snapshot with the one before it, and tells old news from new."""

    def __init__(self) -> None:
        self._last: dict[Path, Snapshot] = {}
        self._steps_on_attach: dict[Path, int] = {}

    def since_last(self, runs: Sequence[Snapshot]) -> list[Change]:
        changes = []
        gone = self._last.keys() - {run.path for run in runs}
        for run in runs:
            before = self._last.get(run.path)
            # While its host is lost, nothing is known to have happened to a run.
            if run.logs.loading is not None or run is before or (run.remote and run.remote.lost_at):
                continue
            if before is None and not (run.metrics or run.alerts):
                continue
            # One log of a folder that was watched as a whole until now is no news either.
            is_old = run.liveness.is_history or not gone.isdisjoint(run.path.parents)
            on_attach = before is None and is_old
            if on_attach:
                self._steps_on_attach[run.path] = run.step or 0
            old_through = self._steps_on_attach.get(run.path, -1)
            # What the text of a run that had already ended shows is no news either.
            on_attach |= before is not None and before.logs.awaits_text and run.liveness.is_history
            changes.append(Change(before, run, on_attach, old_through))
            self._last[run.path] = run
        return changes


class Outages:
    """One event when a host has been lost for some time, and one when it is back."""

    def __init__(self, least_seconds: float) -> None:
        self._least_seconds = least_seconds
        self._told: set[str] = set()

    def events(self, runs: Sequence[Snapshot]) -> list[Event]:
        events = []
        for run in runs:
            if run.remote is None:
                continue
            host, _, lost_at = run.remote
            if lost_at is None and host in self._told:
                self._told.remove(host)
                events.append(Event(RECONNECTED, run))
            elif (
                lost_at and host not in self._told and time.time() - lost_at >= self._least_seconds
            ):
                self._told.add(host)
                events.append(Event(LOST, run))
        return events


class EventFinder:
    """All that `follow` tells of."""

    def __init__(self) -> None:
        self._changes = Changes()
        self._outages = Outages(least_seconds=0)

    def since_last(self, runs: Sequence[Snapshot]) -> list[Event]:
        changes = self._changes.since_last(runs)
        return [*self._outages.events(runs), *(e for each in changes for e in alert_events(each))]


def alert_events(change: Change) -> list[Event]:
    """One event for each alert that was raised, escalated or resolved."""
    run = change.run
    before = change.before
    known = {alert.id: alert for alert in before.alerts} if before else {}
    present = {alert.id for alert in run.alerts}
    seen_through = (before.step or 0) if before else -1
    events = []
    for alert in run.alerts:
        is_old = change.on_attach or alert.fired_step < seen_through
        kinds = _what_happened(known.get(alert.id), alert, is_old)
        events += [Event(kind, run, alert, change.on_attach) for kind in kinds]
    # An alert can be taken back, as by a resume from before its onset.
    gone = (alert for alert in known.values() if alert.current and alert.id not in present)
    events += [Event(RESOLVED, run, alert.resolved_at(run.step)) for alert in gone]
    if change.finished:
        events.append(Event(FINISHED, run, on_attach=change.on_attach))
    return events


def _what_happened(earlier: Alert | None, alert: Alert, is_old: bool) -> list[str]:
    """`is_old` says that it fired at a step which had been seen before, or before watching."""
    if earlier and earlier.current:
        kinds = [ESCALATED] if alert.severity > earlier.severity else []
        return kinds if alert.current else [*kinds, RESOLVED]
    if alert.current:
        return [RAISED]
    # It came and went between two looks.
    return [] if earlier or is_old else [RAISED, RESOLVED]
