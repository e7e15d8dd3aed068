"""Sends one push, in a process of its own, so that it can be timed out.

Apprise's log and errors may quote the address, token and all, so only a fixed reason is printed.
"""

import json
import logging
import re
import sys

SENT, FAILED, BAD_ADDRESS = 0, 3, 4


class _Reason(logging.Handler):
    text = "the service did not take it"

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if status := re.search(r"error=([45]\d\d)\b", message):
            self.text = f"HTTP {status[1]}"
        elif "onnection error" in message:
            self.text = "no connection, or no answer in time"


def main() -> int:
    import apprise

    job, reason = json.load(sys.stdin), _Reason(logging.WARNING)
    logging.getLogger("apprise").addHandler(reason)
    logging.getLogger("apprise").propagate = False
    sender = apprise.Apprise()
    # A web address that is no known service's is a plain webhook.
    if not (
        sender.add(job["url"]) or sender.add(re.sub(r"^http(s?)://", r"json\1://", job["url"]))
    ):
        return BAD_ADDRESS
    if job["message"] is None:
        return SENT
    title, body, tone = job["message"]
    if sender.notify(title=title, body=body, notify_type=tone, body_format="text"):
        return SENT
    print(reason.text)
    return FAILED


if __name__ == "__main__":
    sys.exit(main())
