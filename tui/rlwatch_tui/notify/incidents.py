"""One incident is one event, plus escalation and recovery, however many alerts it brings.

A failing run raises several alerts: a KL explosion, then a fall in reward, then tied groups. The
verdict says which is the cause and which are its effects, and together they are one incident.

- An incident is raised when a group of related alerts holds none that has been announced.
- It escalates when its worst alert is more severe than any of the group was when announced.
- It is resolved when no alert of the run is severe enough any more.
"""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from rlwatch_tui.alerts.alert import Alert, Severity
from rlwatch_tui.alerts.liveness.checks import HALTS
from rlwatch_tui.notify.events import ESCALATED, RAISED, RESOLVED, Change, Event
from rlwatch_tui.runs.snapshot import Snapshot


class _Incident(NamedTuple):
    # The alert that opened it.
    announced: Alert
    # For each rule that fires, the highest severity that it has had in this incident.
    severities: Mapping[str, Severity]


class Incidents:
    def __init__(self, least: Severity, rules: Collection[str] = ()) -> None:
        """Counts alerts of at least this severity; given `rules`, only theirs."""
        self._least = least
        self._rules = rules
        self._open: dict[Path, _Incident] = {}

    def events(self, change: Change) -> list[Event]:
        """At most one: alerts that appear together share a message, which holds the verdict."""
        run = change.run
        firing = [alert for alert in run.alerts_by_urgency if self._counts(alert)]
        incident = self._open.pop(run.path, None)
        if not firing:
            return [_resolution(run, incident.announced)] if incident else []

        told = incident.severities if incident else {}
        events = []
        for group in _groups(run, firing):
            worst = group[0]
            before = _severity_told(group, told)
            if before is None:
                events.append(Event(RAISED, run, worst, change.on_attach))
            elif _severity(worst) > before:
                events.append(Event(ESCALATED, run, worst, change.on_attach))

        announced = incident.announced if incident else events[0].alert
        assert announced is not None
        severities = {
            alert.rule: max(_severity(alert), told.get(alert.rule, self._least)) for alert in firing
        }
        self._open[run.path] = _Incident(announced, severities)
        return events[:1]

    def _counts(self, alert: Alert) -> bool:
        if self._rules and alert.rule not in self._rules:
            return False
        return alert.current is not None and alert.current >= self._least


def _severity(alert: Alert) -> Severity:
    return alert.current or alert.severity


def _groups(run: Snapshot, firing: list[Alert]) -> list[list[Alert]]:
    """The cause with its effects, the most severe first; then each other alert by itself."""
    cause = run.verdict.cause
    related = [alert for alert in firing if alert is cause or alert.id in run.verdict.effects]
    related.sort(key=lambda alert: (-_severity(alert), alert is not cause))
    alone = [[alert] for alert in firing if alert not in related]
    return [related, *alone] if related else alone


def _severity_told(group: list[Alert], told: Mapping[str, Severity]) -> Severity | None:
    # A job that dies of an incident, or is cancelled for it, is no second one.
    if all(alert.rule in HALTS for alert in group):
        return max(told.values(), default=None)
    return max((told[alert.rule] for alert in group if alert.rule in told), default=None)


def _resolution(run: Snapshot, announced: Alert) -> Event:
    """A resume can take the announced alert out of the run's history."""
    ended = announced.resolved_at(run.step)
    listed = (alert for alert in run.alerts if alert.id == ended.id)
    return Event(RESOLVED, run, next(listed, ended))
