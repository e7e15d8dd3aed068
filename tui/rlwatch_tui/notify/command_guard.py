"""When the user's command, or a stop, may run. Either can end the job, so never on a guess."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from rlwatch_tui.alerts.alert import Alert, Severity
from rlwatch_tui.alerts.liveness.checks import CRASH, HALTS
from rlwatch_tui.notify.events import RESOLVED, Change, Event
from rlwatch_tui.notify.incidents import Incidents
from rlwatch_tui.runs.snapshot import Snapshot


class CommandGuard:
    """An incident that shows in history waits until new steps arrive with it still critical."""

    def __init__(self, rules: Collection[str]) -> None:
        self._incidents = Incidents(Severity.CRITICAL, rules)
        self._waiting: dict[Path, Event] = {}
        # The incidents that have had their turn, or were there when we attached.
        self._spent: set[tuple[Path, str, str]] = set()

    def due(self, change: Change) -> Event | None:
        run = change.run
        critical = [alert for alert in run.alerts if alert.current is Severity.CRITICAL]
        for event in self._incidents.events(change):
            if event.kind != RESOLVED and not event.on_attach:
                self._waiting[run.path] = event
        if change.on_attach:
            self._spent.update(_identity(run, alert) for alert in critical)
        elif change.before and run.text and not change.before.text:
            of_text = (alert for alert in critical if alert.metric in run.text.series)
            old = (each for each in of_text if each.raised[Severity.CRITICAL] <= change.old_through)
            self._spent.update(_identity(run, alert) for alert in old)

        waiting = self._waiting.pop(run.path, None)
        if waiting is None or waiting.alert is None:
            return None
        alert = next((each for each in critical if each.rule == waiting.alert.rule), None)
        if alert is None:
            return None
        if alert.rule in HALTS:
            return waiting if _was_seen_to_halt(run, alert) else None
        if not _has_new_steps(change):
            self._waiting[run.path] = waiting
            return None
        if _identity(run, alert) in self._spent:
            return None
        self._spent.add(_identity(run, alert))
        return replace(waiting, run=run, alert=alert)


def _was_seen_to_halt(run: Snapshot, halt: Alert) -> bool:
    """A job that is gone with no error may have been ended by its owner."""
    if halt.rule == CRASH and run.liveness.has_vanished:
        return False
    return run.liveness.seen_alive


def _has_new_steps(change: Change) -> bool:
    arrivals_before = change.before.liveness.arrivals if change.before else 0
    return change.run.liveness.arrivals > arrivals_before


def _identity(run: Snapshot, alert: Alert) -> tuple[Path, str, str]:
    """A new attempt can fail at the same step as the last, but not with the same values."""
    values = (metric.series.at(alert.onset_step) for metric in run.metrics if metric.role)
    return run.path, alert.id, repr(list(values))
