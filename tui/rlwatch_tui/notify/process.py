"""Running another program with a time limit."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

_TAIL_BYTES = 300


class Outcome(NamedTuple):
    # None if it had to be killed.
    code: int | None
    last_line: str


def run_limited(
    command: Sequence[str], stdin: str, seconds: float, env: Mapping[str, str] | None = None
) -> Outcome:
    # Files, not pipes: a child that it leaves running would keep a pipe open.
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as output:
        given.write(stdin.encode())
        given.seek(0)
        # In a session of its own it cannot touch our terminal, and can be ended as a whole.
        process = subprocess.Popen(
            command, stdin=given, stdout=output, stderr=output, env=env, start_new_session=True
        )
        try:
            code: int | None = process.wait(seconds)
        except subprocess.TimeoutExpired:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            code = None
        output.seek(max(output.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
        lines = output.read().decode(errors="replace").strip().splitlines()
    return Outcome(code, lines[-1] if lines else "")
