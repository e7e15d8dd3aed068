"""The ways out: a push address, and the user's command."""

import json
import os
import re
import sys
import time
from typing import NamedTuple

from rlwatch_tui.notify.events import Event
from rlwatch_tui.notify.message import Message
from rlwatch_tui.notify.process import run_limited
from rlwatch_tui.text.formatting import number, plain, reason, without_addresses

RETRY_SECONDS = (2.0, 10.0, 30.0)
# For Python and Apprise to load, and for the connection to be made.
_START_SECONDS = 10


class CommandResult(NamedTuple):
    # None if it had to be killed, or could not be started. A stop gives 0 if under way, else 1.
    code: int | None
    # A sentence without its full stop, in lower case.
    text: str


def push(url: str, message: Message | None, seconds: float, retry: bool = True) -> str | None:
    """Returns what went wrong, if anything. With no message, it only checks the address."""
    # Imported here, since its urllib would slow every launch.
    from rlwatch_tui.notify import apprise_child

    # The rest of an address may be a secret.
    scheme = re.match(r"[a-z0-9]{1,20}://", url)
    name = f"{scheme[0]}…" if scheme else "a push address"
    # By its file and not with -m, which would import from the current folder.
    command = [sys.executable, apprise_child.__file__]
    job = json.dumps({"url": url, "message": message, "seconds": seconds})
    waits = [0.0]
    if retry and message:
        waits += RETRY_SECONDS
    cause = ""
    for wait in waits:
        time.sleep(wait)
        code, last_line = run_limited(command, job, seconds + _START_SECONDS)
        if code == apprise_child.SENT:
            return None
        if code == apprise_child.BAD_ADDRESS:
            return f"{name} is not an address that Apprise can use"
        if message and code in (None, apprise_child.NO_ANSWER):
            waited = f"{number(seconds)} s"
            return f"the push to {name} had no answer in {waited}, and may not have arrived"
        cause = last_line if code == apprise_child.FAILED else "Apprise failed"
    return f"the push to {name} failed: {cause}" if message else None


def run_command(command: str, event: Event, seconds: float) -> CommandResult:
    """The event goes by standard input and the environment, never into the command line."""
    run = event.run
    alert = event.alert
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
    try:
        code, last_line = run_limited(["/bin/sh", "-c", command], stdin, seconds, os.environ | env)
    except (OSError, ValueError) as error:
        return CommandResult(None, f"the --on-alert command could not be started: {reason(error)}")
    if code is None:
        return CommandResult(None, f"the --on-alert command was killed after {number(seconds)} s")
    text = f"the --on-alert command ran, and exited with {code}"
    if code != 0 and last_line:
        text += f": {plain(without_addresses(last_line))}"
    return CommandResult(code, text)
