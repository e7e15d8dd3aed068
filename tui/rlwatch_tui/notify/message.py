"""The words of a push."""

import socket
from typing import NamedTuple

from rlwatch_tui.alerts.alert import Alert, Severity
from rlwatch_tui.alerts.liveness.checks import State
from rlwatch_tui.notify.events import COMMAND, FINISHED, LOST, RECONNECTED, RESOLVED, STOP, Event
from rlwatch_tui.runs.keeping import KeepNews
from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.text.formatting import plain
from rlwatch_tui.views import labels
from rlwatch_tui.views.resume import Resume, advised_resume, resume_from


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


def keep_message(run: Snapshot, news: KeepNews) -> Message:
    lines = [as_sentence(news.text), run.verdict.summary]
    if news.copy is None:
        return _message(run, "Checkpoint not kept", lines, "failure")
    lines += _how_to_resume(resume_from(run, news.copy))
    return _message(run, f"Kept {plain(news.copy.path.name)}", lines)


def as_sentence(text: str) -> str:
    return f"{text}." if text.startswith("rlwatch") else f"{text[0].upper()}{text[1:]}."


def _message_for(event: Event) -> Message:
    run = event.run
    alert = event.alert
    summary = run.verdict.summary
    if run.remote and event.kind == LOST:
        return Message(f"Lost the connection to {run.remote.host}", summary, "failure")
    if run.remote and event.kind == RECONNECTED:
        return Message(f"Connected to {run.remote.host} again", "Its runs are watched.", "success")
    if event.kind == STOP:
        return _message(run, "Stop failed", [summary], "failure")
    if event.kind == FINISHED or alert is None:
        tone = "warning" if run.verdict.cause else "success"
        return _message(run, f"Finished ({run.health.word})", [summary], tone)
    if event.kind == COMMAND:
        return _message(run, f"Command for {alert.rule}", [], "warning")
    if event.kind == RESOLVED:
        return _resolution_message(run, alert)
    return _alert_message(run, alert)


def _resolution_message(run: Snapshot, alert: Alert) -> Message:
    summary = run.verdict.summary
    if run.state is State.STOPPED:
        return _message(run, "Stopped", ["The run logs nothing any more."])
    if (run.step or 0) < alert.last_step:
        line = f"The run went back to before the {alert.rule} alert. {summary}"
        return _message(run, f"Restarted ({run.health.word})", [line])
    line = f"The {alert.rule} alert has eased or ended. {summary}"
    return _message(run, f"Recovered ({run.health.word})", [line], "success")


def _alert_message(run: Snapshot, alert: Alert) -> Message:
    """An effect is told under the name of its cause, with the advice for that."""
    verdict = run.verdict
    if alert is verdict.cause:
        lines = [verdict.summary]
        advice = verdict.advice
        rule = alert.rule
    elif alert.id in verdict.effects:
        lines = [verdict.summary, alert.wording.message]
        advice = verdict.advice
        rule = (verdict.cause or alert).rule
    else:
        lines = [alert.wording.message, verdict.summary]
        advice = alert.wording.advice
        rule = alert.rule
    lines += [line for line in (verdict.cost, verdict.way_back) if line]
    lines += [f"- {each}" for each in advice]
    lines += _how_to_resume(advised_resume(run))
    severity = alert.current or alert.severity
    tone = "failure" if severity is Severity.CRITICAL else severity.word
    return _message(run, f"{severity.name} {rule}", lines, tone)


def _how_to_resume(resume: Resume | None) -> list[str]:
    return ["To resume:", *resume.paragraphs] if resume else []


def _message(run: Snapshot, heading: str, lines: list[str], tone: str = "info") -> Message:
    host = run.remote.host if run.remote else socket.gethostname()
    title = f"{heading}: {run.name} on {host}"
    where = f"{labels.progress(run)} · {plain(str(run.own_path.absolute()))}"
    return Message(title, "\n".join([*lines, where]), tone)
