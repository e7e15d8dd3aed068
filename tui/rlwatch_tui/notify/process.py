"""Running another program with a time limit."""

import os
import signal
import subprocess
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import IO, NamedTuple

from rlwatch_tui.text.secrets import masked

_MAX_LINE_LENGTH = 300
# More is kept than is shown, so that a token is masked before the line is cut.
_TAIL_BYTES = 8192
# A child that it leaves running keeps the pipe open, so the end of its output is not waited for.
_LAST_OUTPUT_SECONDS = 0.2


class Outcome(NamedTuple):
    # None if it had to be killed.
    code: int | None
    last_line: str


def run_limited(
    command: Sequence[str], stdin: str, seconds: float, env: Mapping[str, str] | None = None
) -> Outcome:
    """It uses pipes and no files, so that it works on a full disk."""
    process = subprocess.Popen(
        command,
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=env,
        # So it cannot touch our terminal, and can be ended as a whole.
        start_new_session=True,
    )
    tail = bytearray()
    reading = threading.Thread(target=_keep_tail, args=(process.stdout, tail), daemon=True)
    reading.start()
    threading.Thread(target=_feed, args=(process.stdin, stdin.encode()), daemon=True).start()
    try:
        code: int | None = process.wait(seconds)
    except subprocess.TimeoutExpired:
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        code = None
    reading.join(_LAST_OUTPUT_SECONDS)
    lines = masked(bytes(tail).decode(errors="replace")).strip().splitlines()
    return Outcome(code, lines[-1][-_MAX_LINE_LENGTH:] if lines else "")


def _feed(pipe: IO[bytes], data: bytes) -> None:
    with suppress(OSError), pipe:
        while data:
            data = data[pipe.write(data) :]


def _keep_tail(pipe: IO[bytes], tail: bytearray) -> None:
    with pipe:
        while piece := pipe.read(65536):
            tail[:] = (tail + piece)[-_TAIL_BYTES:]
