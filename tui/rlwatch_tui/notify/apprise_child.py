"""Sends one push, in a process of its own, so that it can be timed out.

Apprise's log and errors may quote the address, token and all, so only a fixed reason is printed.
"""

import json
import logging
import re
import sys
import time
from base64 import b64encode
from urllib.error import HTTPError
from urllib.parse import unquote, urlsplit

# The exit codes. Python itself uses 1 and 2.
SENT = 0
FAILED = 3
BAD_ADDRESS = 4
# The message was sent and may have arrived, so it must not be sent again.
NO_ANSWER = 5

_NO_CONNECTION = "no connection"


class _Reason(logging.Handler):
    text = "the service did not take it"

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if status := re.search(r"error=([45]\d\d)\b", message):
            self.text = f"HTTP {status[1]}"
        elif "onnection error" in message:
            self.text = _NO_CONNECTION


def main() -> int:
    import apprise

    reason = _Reason(logging.WARNING)
    logging.getLogger("apprise").addHandler(reason)
    logging.getLogger("apprise").propagate = False
    job = json.load(sys.stdin)
    url = job["url"]
    message = job["message"]
    seconds = job["seconds"]
    sender = apprise.Apprise()
    is_service = sender.add(url)
    # A web address that is no known service's is a plain webhook.
    if not (is_service or re.match(r"https?://[^/?#\s]\S*$", url)):
        return BAD_ADDRESS
    if message is None:
        return SENT
    title, body, tone = message
    if not is_service:
        fields = {
            "version": "1.0",
            "title": title,
            "message": body,
            "attachments": [],
            "type": tone,
        }
        return _post(url, json.dumps(fields).encode(), seconds)
    for service in sender:
        service.socket_read_timeout = seconds
    began = time.monotonic()
    if sender.notify(title=title, body=body, notify_type=tone, body_format="text"):
        return SENT
    print(reason.text)
    return NO_ANSWER if time.monotonic() - began >= seconds else FAILED


def _post(url: str, data: bytes, seconds: float) -> int:
    """Apprise would drop the query string, in which a signed address has its signature."""
    from urllib.request import Request, urlopen

    parts = urlsplit(url)
    headers = {"Content-Type": "application/json", "User-Agent": "rlwatch"}
    login, _, host = parts.netloc.rpartition("@")
    if login:
        headers["Authorization"] = f"Basic {b64encode(unquote(login).encode()).decode()}"
    request = Request(parts._replace(netloc=host).geturl(), data, headers)
    try:
        urlopen(request, timeout=seconds).close()
    except TimeoutError:
        return NO_ANSWER
    except OSError as error:
        print(f"HTTP {error.code}" if isinstance(error, HTTPError) else _NO_CONNECTION)
        return FAILED
    return SENT


if __name__ == "__main__":
    sys.exit(main())
