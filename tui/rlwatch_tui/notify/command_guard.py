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
        for event in self._incidents.events(change):
            if event.kind != RESOLVED and not event.on_attach:
                self._waiting[run.path] = event
        if change.on_attach:
            self._spent.update(
                _identity(run, alert) for alert in run.alerts if alert.current is Severity.CRITICAL
            )
        waiting = self._waiting.get(run.path)
        rule = waiting.alert.rule if waiting and waiting.alert else None
        critical = (alert for alert in run.alerts if alert.current is Severity.CRITICAL)
        alert = next((alert for alert in critical if alert.rule == rule), None)
        if waiting is None or alert is None:
            self._waiting.pop(run.path, None)
            return None
        if rule in HALTS:
            del self._waiting[run.path]
            return (
                waiting
                if run.liveness.seen_alive and not (rule == CRASH and run.liveness.has_vanished)
                else None
            )
        if run.liveness.arrivals <= (change.before.liveness.arrivals if change.before else 0):
            return None
        del self._waiting[run.path]
        if _identity(run, alert) in self._spent:
            return None
        self._spent.add(_identity(run, alert))
        return replace(waiting, run=run, alert=alert)


def _identity(run: Snapshot, alert: Alert) -> tuple[Path, str, str]:
    """A new attempt can fail at the same step as the last, but not with the same values."""
    values = (metric.series.at(alert.onset_step) for metric in run.metrics if metric.role)
    return run.path, alert.id, repr(list(values))
