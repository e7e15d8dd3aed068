"""All that there is to say of one alert."""

from typing import NamedTuple

from rlwatch_tui.alerts.alert import Alert
from rlwatch_tui.alerts.verdict.rollback import way_back
from rlwatch_tui.runs.snapshot import Snapshot


class AlertDetails(NamedTuple):
    message: str
    advice: tuple[str, ...]
    # Each label with its paragraphs, in the order of reading. The advice is among them.
    sections: tuple[tuple[str, tuple[str, ...]], ...]


def alert_details(run: Snapshot, alert: Alert) -> AlertDetails:
    verdict = run.verdict
    is_cause = verdict.cause is not None and verdict.cause.id == alert.id
    blamed = verdict.cause if alert.id in verdict.effects else None
    restart = verdict.way_back if is_cause or blamed else None
    if restart is None and alert.calls_for_going_back:
        restart = way_back(run.saved, alert.onset_step)
    history = [f"Began at step {alert.onset_step:,}"]
    history += [f"{severity.word} at {step:,}" for severity, step in alert.raised.items()]
    history += [f"resolved at {alert.resolved_step:,}"] if alert.resolved_step is not None else []
    advice = verdict.advice if is_cause else alert.wording.advice
    sections = {
        "Cause": (f"Likely an effect of {blamed.rule}.",) if blamed else (),
        "Restart": (restart,) if restart else (),
        "Do": advice,
        "Cost": (verdict.cost,) if is_cause and verdict.cost else (),
        "History": (f"{'; '.join(history)}.",),
        "Meaning": (alert.traits.meaning,),
    }
    message = verdict.summary if is_cause else alert.wording.message
    return AlertDetails(message, advice, tuple(sections.items()))
