"""All that there is to say of one alert."""

from typing import NamedTuple

from rlwatch_tui.alerts.alert import Alert
from rlwatch_tui.alerts.verdict.rollback import way_back
from rlwatch_tui.runs.snapshot import EarlierAlert, Snapshot
from rlwatch_tui.views.resume import advised_resume

ADVICE_LABEL = "Do"


class AlertDetails(NamedTuple):
    message: str
    # Each label with its paragraphs, in the order of reading.
    sections: dict[str, tuple[str, ...]]


def alert_details(run: Snapshot, alert: Alert) -> AlertDetails:
    verdict = run.verdict
    is_cause = verdict.cause is not None and verdict.cause.id == alert.id
    sections: dict[str, tuple[str, ...]] = {}
    restart = verdict.way_back if is_cause else None
    if verdict.cause and alert.id in verdict.effects:
        sections["Cause"] = (f"Likely an effect of {verdict.cause.rule}.",)
        restart = verdict.way_back
    if restart is None and alert.calls_for_going_back:
        restart = way_back(run.saved, alert.onset_step)
    if restart:
        sections["Restart"] = (restart,)
    if is_cause:
        message = verdict.summary
        sections[ADVICE_LABEL] = verdict.advice
        if resume := advised_resume(run):
            sections["Resume"] = resume.paragraphs
        if verdict.cost:
            sections["Cost"] = (verdict.cost,)
    else:
        message = alert.wording.message
        sections[ADVICE_LABEL] = alert.wording.advice
    sections["History"] = (_history(alert),)
    sections["Meaning"] = (alert.traits.meaning,)
    return AlertDetails(message, sections)


def earlier_alert_details(earlier: EarlierAlert) -> AlertDetails:
    alert = earlier.alert
    abandoned = f"Abandoned. The run was resumed at step {earlier.resumed_at:,}."
    sections: dict[str, tuple[str, ...]] = {
        "Attempt": (abandoned,),
        "History": (_history(alert),),
        "Meaning": (alert.traits.meaning,),
    }
    return AlertDetails(alert.wording.message, sections)


def _history(alert: Alert) -> str:
    events = [f"Began at step {alert.onset_step:,}"]
    events += [f"{severity.word} at {step:,}" for severity, step in alert.raised.items()]
    if alert.resolved_step is not None:
        events.append(f"resolved at {alert.resolved_step:,}")
    return f"{'; '.join(events)}."
