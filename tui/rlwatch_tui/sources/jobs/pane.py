"""Copying a tmux pane's text to a private file, which is then read as any console log is.

tmux is only asked what the pane shows, so nothing in the pane changes.
"""

import atexit
import math
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from rlwatch_tui.sources.formats.console.bars import split_bar
from rlwatch_tui.sources.formats.console.source import PANE_SUFFIX

_ANCHOR_LINES = 8
_RECENT_ROWS = 200
_TIMEOUT_SECONDS = 3
_STARTERS = r"python[\d.]*|torchrun|accelerate|deepspeed|uv run"


class Pane(NamedTuple):
    program: str
    socket: str
    name: str


def _ask(program: str, socket: str, *words: str) -> str | None:
    try:
        command = [program, "-u", "-S", socket, *words]
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TIMEOUT_SECONDS
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return None if done.returncode else done.stdout.decode(errors="replace")


def pane_of(terminal: str) -> Pane | None:
    """The pane whose terminal this is, on any of this user's tmux servers."""
    for server in psutil.process_iter():
        with suppress(psutil.Error):
            if server.uids().real != os.getuid() or not server.name().startswith("tmux"):
                continue
            # A client must be of the same release as its server.
            program = server.exe() if os.path.exists(server.exe()) else "tmux"
            for socket in {
                str(each.laddr) for each in server.net_connections("unix") if each.laddr
            }:
                listed = _ask(program, socket, "list-panes", "-a", "-F", "#{pane_tty} #{pane_id}")
                panes = dict(line.partition(" ")[::2] for line in (listed or "").splitlines())
                if terminal in panes:
                    return Pane(program, socket, panes[terminal])
    return None


class PaneCopy:
    def __init__(
        self,
        pane: Pane,
        script: str,
        shell_scripts: Sequence[str],
        bytes_written: Callable[[], int | None],
    ) -> None:
        """The job runs `script`, was started by `shell_scripts`, and has written so many bytes."""
        self.pane = pane
        folder = tempfile.mkdtemp(prefix="rlwatch-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        self.path = Path(os.path.realpath(folder), f"tmux{PANE_SUFFIX}")
        self.path.touch()
        commands = [rf"(?:{_STARTERS}) (?:.*[\s/])?{re.escape(script)}"]
        commands += map(re.escape, shell_scripts)
        self._command_line = re.compile(rf"(?:^|[\s/])(?:{'|'.join(commands)})(?:\s|$)")
        self._bytes_written = bytes_written
        # The last lines copied, by which the new ones are told, and the bars as last copied.
        self._anchor: list[str] | None = None
        self._bars: list[str] = []

    def copy(self) -> None:
        with suppress(OSError):
            start = None
            if self._anchor:
                lines, bars = self._capture(f"-{_RECENT_ROWS}")
                start = self._after_anchor(lines)
            if start is None:
                lines, bars = self._capture("-")
                start = self._start_of_news(lines)
            self._append(lines[start:], bars)
            self._anchor = lines[-_ANCHOR_LINES:] or self._anchor or []

    def _start_of_news(self, lines: list[str]) -> int:
        if self._anchor is not None:
            # Without the anchor, the pane was cleared, or more has scrolled by than tmux keeps.
            return self._after_anchor(lines) or 0
        # The job printed nothing before its own command line, and no more than it has written.
        written = self._bytes_written()
        room = math.inf if written is None else written
        start = len(lines)
        while start and len(lines[start - 1]) <= room:
            if self._command_line.search(lines[start - 1]):
                break
            start -= 1
            room -= len(lines[start])
        return start

    def _after_anchor(self, lines: list[str]) -> int | None:
        anchor = self._anchor or []
        ends = range(len(lines), len(anchor) - 1, -1) if anchor else ()
        return next((end for end in ends if lines[end - len(anchor) : end] == anchor), None)

    def _capture(self, start: str) -> tuple[list[str], list[str]]:
        """The lines that are complete, and the bars below them, which are still being drawn."""
        program, socket, name = self.pane
        ask_cursor = ("display-message", "-p", "-t", name, "#{cursor_x}")
        ask_text = ("capture-pane", "-p", "-J", "-t", name, "-S", start)
        text = _ask(program, socket, *ask_cursor, ";", *ask_text) or ""
        column, *rows = text.split("\n")
        lines = [row.rstrip() for row in rows if row.strip()]
        bars: list[str] = []
        while lines and (drawn := split_bar(lines[-1]))[0] and not drawn[1]:
            bars.insert(0, lines.pop())
        if not bars and column.strip() not in ("", "0"):
            del lines[-1:]
        return lines, bars

    def _append(self, lines: list[str], bars: list[str]) -> None:
        if lines or (bars and bars[:1] != self._bars):
            # A bar is ahead of the row just printed, so it goes first as well as last.
            first = bars[:1] if len(lines) == 1 else []
            text = "".join(f"{line}\n" for line in (*first, *lines, *bars[:1]))
            with self.path.open("a", encoding="utf-8") as file:
                file.write(text)
        self._bars = bars[:1] or self._bars
