"""The words of a push."""

import socket
from typing import NamedTuple

from rlwatch_tui.alerts.liveness.checks import State
from rlwatch_tui.notify.events import COMMAND, FINISHED, RESOLVED, STOP, Event
from rlwatch_tui.text.formatting import plain
from rlwatch_tui.views import labels


class Message(NamedTuple):
    title: str
    body: str
    # Apprise's name for the kind: info, success, warning or failure.
    tone: str = "info"


def sample_message() -> Message:
    return Message(f"rlwatch on {socket.gethostname()}", "This is a test. Alerts will arrive here.")


def message_for(event: Event, command: str | None = None) -> Message:
    """`command` says what became of the user's command, if the event set it off."""
    message = _message_for(event)
    if command is None:
        return message
    return message._replace(body=f"{as_sentence(command)}\n{message.body}")


def as_sentence(text: str) -> str:
    return f"{text}." if text.startswith("rlwatch") else f"{text[0].upper()}{text[1:]}."


def _message_for(event: Event) -> Message:
    run = event.run
    alert = event.alert
    verdict = run.verdict
    who = f"{run.name} on {socket.gethostname()}"
    where = f"{labels.progress(run)} · {plain(str(run.path.absolute()))}"
    if event.kind == STOP:
        return Message(f"Stop failed: {who}", f"{verdict.summary}\n{where}", "failure")
    if event.kind == FINISHED or alert is None:
        tone = "warning" if verdict.cause else "success"
        return Message(f"Finished ({run.health.word}): {who}", f"{verdict.summary}\n{where}", tone)
    if event.kind == COMMAND:
        return Message(f"Command for {alert.rule}: {who}", where, "warning")
    if event.kind == RESOLVED:
        if run.state is State.STOPPED:
            return Message(f"Stopped: {who}", f"The run logs nothing any more.\n{where}")
        if (run.step or 0) < alert.last_step:
            body = f"The run went back to before the {alert.rule} alert. {verdict.summary}\n{where}"
            return Message(f"Restarted ({run.health.word}): {who}", body)
        body = f"The {alert.rule} alert has eased or ended. {verdict.summary}\n{where}"
        return Message(f"Recovered ({run.health.word}): {who}", body, "success")
    in_verdict = alert is verdict.cause or alert.id in verdict.effects
    lines = [verdict.summary] if in_verdict else [alert.wording.message, verdict.summary]
    if in_verdict and alert is not verdict.cause:
        lines.append(alert.wording.message)
    advice = verdict.advice if in_verdict else alert.wording.advice
    lines += filter(
        None, (verdict.cost, verdict.way_back, *(f"- {each}" for each in advice), where)
    )
    severity = alert.current or alert.severity
    rule = verdict.cause.rule if in_verdict and verdict.cause else alert.rule
    tone = {"critical": "failure"}.get(severity.word, severity.word)
    return Message(f"{severity.name} {rule}: {who}", "\n".join(lines), tone)
