"""The ways out: a push address, and the user's command. Each returns what went wrong, if any."""

import json
import os
import re
import sys
import time

from rlwatch_tui.notify import apprise_child
from rlwatch_tui.notify.events import Event
from rlwatch_tui.notify.message import Message
from rlwatch_tui.notify.process import run_limited
from rlwatch_tui.text import number, plain, without_addresses

RETRY_SECONDS = (2.0, 10.0, 30.0)


def push(url: str, message: Message | None, seconds: float, retry: bool = True) -> str | None:
    """With no message, only checks the address."""
    scheme = re.match(r"[a-z0-9]{1,20}://", url)
    name = f"{scheme[0]}…" if scheme else "a push address"
    job = json.dumps({"url": url, "message": message})
    # By its file and not with -m, which would import from the current folder.
    command = [sys.executable, apprise_child.__file__]
    reason = ""
    for wait in (0, *(RETRY_SECONDS if retry and message else ())):
        time.sleep(wait)
        code, last_line = run_limited(command, job, seconds)
        if code == apprise_child.SENT:
            return None
        if code == apprise_child.BAD_ADDRESS:
            return f"{name} is not an address that Apprise can use"
        reason = last_line if code == apprise_child.FAILED else "Apprise failed"
        reason = f"no answer in {number(seconds)} s" if code is None else reason
    return f"the push to {name} failed: {reason}" if message else None


def run_command(command: str, event: Event, seconds: float) -> str | None:
    """The event goes by standard input and the environment, never into the command line."""
    run, alert = event.run, event.alert
    values = {
        "EVENT": event.kind,
        "RUN": run.name,
        "PATH": run.path,
        "STEP": run.step,
        "SUMMARY": run.verdict.summary,
        "CHECKPOINT": run.verdict.last_good_checkpoint,
        "RULE": alert and alert.rule,
        "SEVERITY": alert and alert.severity.word,
        "ONSET_STEP": alert and alert.onset_step,
        "MESSAGE": alert and alert.wording.message,
    }
    env = {f"RLWATCH_{name}": "" if value is None else str(value) for name, value in values.items()}
    stdin = json.dumps(event.as_json()) + "\n"
    code, last_line = run_limited(["/bin/sh", "-c", command], stdin, seconds, {**os.environ, **env})
    if code is None:
        return f"the --on-alert command was killed after {number(seconds)} s"
    said = f": {plain(without_addresses(last_line))}" if last_line else ""
    return f"the --on-alert command exited with {code}{said}" if code else None
