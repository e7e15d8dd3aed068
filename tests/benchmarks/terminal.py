"""A program in a pseudo-terminal, timed to the byte."""

import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import termios
import time
from pathlib import Path

BRAILLE = rb"\xe2[\xa0-\xa3][\x81-\xbf]"
LARGE = (160, 48)
# Programs ask for these, and wait for an answer.
_ANSWERS = {
    b"\x1b[6n": b"\x1b[1;1R",
    b"\x1b]11;?": b"\x1b]11;rgb:0000/0000/0000\x1b\\",
    b"\x1b[c": b"\x1b[?62c",
}


class Terminal:
    def __init__(self, command, size=(80, 24), env=None):
        self._ours, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", size[1], size[0], 0, 0))
        self.started = time.perf_counter()
        self._process = subprocess.Popen(
            list(map(str, command)),
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            env={**os.environ, "TERM": "xterm-256color", **(env or {})},
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY),
        )
        os.close(theirs)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.killpg(self._process.pid, 9)
        self._process.wait()
        os.close(self._ours)

    def send(self, keys):
        os.write(self._ours, keys)

    def _read(self, seconds):
        if not select.select([self._ours], [], [], max(seconds, 0))[0]:
            return b""
        data = os.read(self._ours, 1 << 16)
        for question, answer in _ANSWERS.items():
            if question in data:
                self.send(answer)
        return data

    def until(self, pattern, seconds=120):
        """The moment at which the output matches."""
        seen, deadline = b"", time.perf_counter() + seconds
        while not re.search(pattern, seen):
            assert time.perf_counter() < deadline, seen[-2000:]
            seen = seen[-200:] + self._read(1)
        return time.perf_counter()

    def settle(self, quiet=0.25):
        """The moment of the last output before a silence."""
        last = time.perf_counter()
        while self._read(quiet):
            last = time.perf_counter()
        return last

    def watch(self, seconds, each_tick=lambda: None, tick=0.05):
        """The share of a core used, and the bytes a second written, over some time."""
        cpu, start, written = self.cpu_seconds(), time.perf_counter(), 0
        for count in range(1, round(seconds / tick) + 1):
            each_tick()
            while (left := start + count * tick - time.perf_counter()) > 0:
                written += len(self._read(left))
        return (self.cpu_seconds() - cpu) / seconds, written / seconds

    def _family(self):
        pids = [self._process.pid]
        for pid in pids:
            tasks = Path(f"/proc/{pid}/task").glob("*/children")
            pids += [int(child) for task in tasks for child in task.read_text().split()]
        return pids

    def cpu_seconds(self):
        fields = (
            Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
            for pid in self._family()
        )
        return sum(int(each[11]) + int(each[12]) for each in fields) / os.sysconf("SC_CLK_TCK")

    def status(self, name):
        """A number from /proc, such as `VmHWM` (peak memory, in kB) or `Threads`."""
        texts = (Path(f"/proc/{pid}/status").read_text() for pid in self._family())
        return sum(int(re.search(rf"{name}:\s*(\d+)", text)[1]) for text in texts)

    def open_files(self):
        return len(os.listdir(f"/proc/{self._process.pid}/fd"))
