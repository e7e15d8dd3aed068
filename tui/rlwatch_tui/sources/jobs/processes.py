"""This user's processes that may have to do with training, and what each has open for writing.

Only command lines, working folders, open files, sockets and mapped libraries are read, and of
another user's process only the command line, if it started one of ours. An environment never is.
"""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import psutil

from rlwatch_tui.sources.jobs import proc
from rlwatch_tui.sources.jobs.command_line import (
    is_helper,
    is_python,
    is_worker,
    may_train,
    speaks_of_training,
)

# A young process may yet become another program, as a shell's child does.
_YOUNG_SECONDS = 20
_RESCAN_SECONDS = 120
_LONGEST_PIPELINE = 3


class Process(NamedTuple):
    # psutil tells it from a later process with the same PID.
    handle: psutil.Process
    command: tuple[str, ...]
    parent_pid: int

    @property
    def pid(self) -> int:
        return self.handle.pid

    @property
    def is_running(self) -> bool:
        try:
            return self.handle.is_running() and self.handle.status() != psutil.STATUS_ZOMBIE
        except psutil.Error:
            return False

    @property
    def started(self) -> float:
        return proc.start_time(self.pid) or self.handle.create_time()


class Opened(NamedTuple):
    """A file or terminal that a process writes to."""

    path: str
    # Whose descriptor it is: the process's own, or that of a `tee` or wrapper behind its output.
    pid: int
    descriptor: int


class ProcessTable:
    """It shows the machine as of the last `scan`."""

    def __init__(self) -> None:
        # The processes that may run training code, in order of PID.
        self.trainers: list[Process] = []
        self.helpers: list[Process] = []
        # Python processes, and the helpers that write logs for them.
        self._listed: dict[int, Process] = {}
        # The other programs that read a pipe as their input, by that pipe.
        self._pipe_readers: dict[str, int] = {}
        # When each process was first seen, so that an old one is not read again in every scan.
        self._first_seen: dict[int, float] = {}
        self._whole_scan_at: float | None = None
        self._unlisted: dict[int, Process | None] = {}
        self._written: dict[int, list[Opened]] = {}
        self._consoles: dict[int, list[Opened]] = {}

    def scan(self) -> None:
        now = time.monotonic()
        pids = set(psutil.pids()) - {os.getpid()}
        is_whole = self._whole_scan_at is None or now - self._whole_scan_at > _RESCAN_SECONDS
        # Those that are there at the first look are taken to be old.
        first_seen = now - _YOUNG_SECONDS if self._whole_scan_at is None else now
        self._first_seen = {pid: self._first_seen.get(pid, first_seen) for pid in pids}
        young = {pid for pid, seen in self._first_seen.items() if now - seen < _YOUNG_SECONDS}
        to_read = pids if is_whole else young | (pids & self._listed.keys())
        self._pipe_readers = {pipe: p for pipe, p in self._pipe_readers.items() if p in pids}
        self._listed = {}
        self._unlisted = {}
        self._written = {}
        self._consoles = {}
        for pid in sorted(to_read):
            self._consider(pid)
        listed = self._listed.values()
        self.trainers = [p for p in listed if may_train(p.command) or is_worker(p.command)]
        self.helpers = [p for p in listed if is_helper(p.command)]
        if is_whole:
            self._whole_scan_at = now

    def get(self, pid: int) -> Process | None:
        if pid in self._listed:
            return self._listed[pid]
        if pid not in self._unlisted:
            self._unlisted[pid] = _read_process(pid)
        return self._unlisted[pid]

    def ancestors(self, process: Process) -> list[Process]:
        """The parent first."""
        found: list[Process] = []
        while (parent := self.get(process.parent_pid)) and parent not in found:
            found.append(parent)
            process = parent
        return found

    def trainers_under(self, process: Process) -> list[Process]:
        return [each for each in self.trainers if process in self.ancestors(each)]

    def owner_of(self, process: Process) -> Process | None:
        """The trainer that it is, or that it writes for as a helper."""
        if not is_helper(process.command):
            return process if process in self.trainers else None
        return next((each for each in self.ancestors(process) if each in self.trainers), None)

    def files_written(self, process: Process) -> list[Opened]:
        """The files that it has open for writing, apart from its output."""
        if process.pid not in self._written:
            self._written[process.pid] = [
                Opened(path, process.pid, number)
                for number, path in proc.descriptors(process.pid).items()
                if number > 2 and path.startswith("/") and proc.is_for_writing(process.pid, number)
            ]
        return self._written[process.pid]

    def consoles(self, process: Process) -> list[Opened]:
        """The files and terminals in which its output ends up."""
        pid = process.pid
        if pid not in self._consoles:
            relays = [process.parent_pid] if speaks_of_training(process.command) else []
            streams = (self._follow(pid, number, relays, _LONGEST_PIPELINE) for number in (1, 2))
            self._consoles[pid] = [opened for stream in streams for opened in stream]
        return self._consoles[pid]

    def _follow(self, pid: int, number: int, relays: list[int], depth: int) -> Iterator[Opened]:
        """`relays` are the wrappers that may read a pipe and print what comes out of it."""
        target = proc.target_of(pid, number)
        if target.startswith("/") and proc.is_for_writing(pid, number):
            yield Opened(target, pid, number)
        if not (target.startswith("pipe:") and depth):
            return
        if reader := self._pipe_readers.get(target):
            for onward in proc.descriptors(reader).keys() - {0, 2}:
                yield from self._follow(reader, onward, [], depth - 1)
        for relay in relays:
            ends = [each for each, name in proc.descriptors(relay).items() if name == target]
            if relay in self._listed and not all(proc.is_for_writing(relay, n) for n in ends):
                yield from self._follow(relay, 1, [], depth - 1)

    def _consider(self, pid: int) -> None:
        with suppress(OSError):
            # Asking the folder's owner is ten times as quick as asking psutil, where there is one.
            if psutil.LINUX and os.stat(f"/proc/{pid}").st_uid != os.getuid():
                return
        process = _read_process(pid)
        if process is None:
            return
        if is_python(process.command) or is_helper(process.command):
            if is_mine(process):
                self._listed[pid] = process
        elif (source := proc.target_of(pid, 0)).startswith("pipe:"):
            self._pipe_readers[source] = pid


def is_mine(process: Process) -> bool:
    try:
        return process.handle.uids().real == os.getuid()
    except psutil.Error:
        return False


def _read_process(pid: int) -> Process | None:
    try:
        handle = psutil.Process(pid)
        return Process(handle, tuple(proc.as_python(pid, handle.cmdline())), handle.ppid())
    except (psutil.Error, ValueError, OverflowError):
        return None
