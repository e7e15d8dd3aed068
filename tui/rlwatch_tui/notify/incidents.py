"""One incident is one event, plus escalation and recovery, however many alerts it brings.

A failing run raises several alerts: a KL explosion, then a fall in reward, then tied groups. The
verdict says which is the cause and which are its effects, and together they are one incident.

- An incident is raised when a group of related alerts holds none that has been announced.
- It escalates when its worst alert is more severe than any of the group was when announced.
- It is resolved when no alert of the run is severe enough any more.
"""

from collections.abc import Collection
from pathlib import Path

from rlwatch_tui.alerts.alert import Alert, Severity
from rlwatch_tui.alerts.liveness.checks import HALTS
from rlwatch_tui.notify.events import ESCALATED, RAISED, RESOLVED, Change, Event


class Incidents:
    def __init__(self, least: Severity, rules: Collection[str] = ()) -> None:
        """Counts alerts of at least this severity; given `rules`, only theirs."""
        self._least, self._rules = least, rules
        # For each run: the alert that was announced, and how severe each rule was then.
        self._open: dict[Path, tuple[Alert, dict[str, Severity]]] = {}

    def events(self, change: Change) -> list[Event]:
        run = change.run
        firing = {
            alert.rule: alert
            for alert in run.alerts_by_urgency
            if alert.current and alert.current >= self._least
            if not self._rules or alert.rule in self._rules
        }
        announced, told = self._open.pop(run.path, (None, {}))
        if not firing:
            if announced is None:
                return []
            ended = announced.resolved_at(run.step)
            return [Event(RESOLVED, run, next((a for a in run.alerts if a.id == ended.id), ended))]
        cause = run.verdict.cause
        related = [a for a in firing.values() if a is cause or a.id in run.verdict.effects]
        related.sort(key=lambda alert: (-(alert.current or 0), alert is not cause))
        events = []
        for group in filter(None, (related, *([a] for a in firing.values() if a not in related))):
            before = max((told[alert.rule] for alert in group if alert.rule in told), default=0)
            # A job that dies of an incident, or is cancelled for it, is no second one.
            if all(alert.rule in HALTS for alert in group):
                before = max(told.values(), default=0)
            if (group[0].current or 0) > before:
                events.append(
                    Event(ESCALATED if before else RAISED, run, group[0], change.on_attach)
                )
                announced = announced or group[0]
        if announced:
            now = {rule: alert.current or self._least for rule, alert in firing.items()}
            self._open[run.path] = (announced, {r: max(s, told.get(r, s)) for r, s in now.items()})
        # Alerts that appear together share a message, since it holds the whole verdict.
        return events[:1]
