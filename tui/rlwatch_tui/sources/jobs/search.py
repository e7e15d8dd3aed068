"""Finding this user's training jobs among the machine's processes.

Only command lines, working folders, open files and mapped libraries are read, and only of this
user's processes. An environment never is.
"""

import os
import time
from contextlib import suppress

import psutil

from rlwatch_tui.sources.jobs.command_line import is_launcher, may_train, program_of
from rlwatch_tui.sources.jobs.job import Job

# A young process may yet become another program, as a shell's child does.
_YOUNG_SECONDS = 20
_RESCAN_SECONDS = 120


class JobSearch:
    def __init__(self) -> None:
        # When each process that is no job was first seen, so that it is not read again.
        self._others: dict[int, float] = {}
        self._candidates: dict[int, psutil.Process] = {}
        self._jobs: dict[psutil.Process, Job] = {}
        self._scanned_at: float | None = None

    def find(self) -> list[Job]:
        """Oldest first. A job that was found before is the same object."""
        self._scan()
        ranks: dict[psutil.Process, list[psutil.Process]] = {}
        for process in self._candidates.values():
            with suppress(psutil.Error):
                ranks.setdefault(_root_of(process), []).append(process)
        self._jobs = {root: self._jobs.get(root) or Job(root) for root in ranks}
        for root, job in self._jobs.items():
            job.look_around(ranks[root])
        jobs = [job for job in self._jobs.values() if job.likelihood and job.is_alive()]
        distinct = [job for job in jobs if not any(job.is_part_of(other) for other in jobs)]
        for job in distinct:
            job.look_for_folder([other for other in distinct if other is not job])
        return sorted(distinct, key=lambda job: job.started)

    def job_of(self, pid: int) -> Job | str:
        """The job that a process is part of, or why there is none."""
        try:
            process = psutil.Process(pid)
            if process.uids().real != os.getuid():
                return "it is another user's process"
            jobs, family = self.find(), {process, *process.children(recursive=True)}
            inside = [job for job in jobs if job.root in family or job.root in process.parents()]
            if len(inside) > 1:
                return f"it holds several jobs: {', '.join(str(job.pid) for job in inside)}"
            job = inside[0] if inside else Job(_root_of(process))
            job.look_around([process])
            job.look_for_folder([other for other in jobs if other is not job])
        except (psutil.Error, ValueError, OverflowError):
            return "there is no such process on this machine"
        return job

    def _scan(self) -> None:
        now, pids = time.monotonic(), set(psutil.pids())
        is_whole = self._scanned_at is None or now - self._scanned_at > _RESCAN_SECONDS
        self._others = {pid: seen for pid, seen in self._others.items() if pid in pids}
        self._candidates = {pid: p for pid, p in self._candidates.items() if p.is_running()}
        for pid in pids - self._candidates.keys() - {os.getpid()}:
            # Those that are there at the first look are taken to be old.
            seen = self._others.setdefault(pid, now - _YOUNG_SECONDS * (self._scanned_at is None))
            if is_whole or now - seen < _YOUNG_SECONDS:
                with suppress(psutil.Error, OSError):
                    self._consider(pid)
        self._scanned_at = now if is_whole else self._scanned_at

    def _consider(self, pid: int) -> None:
        # Asking the folder's owner is ten times as quick as asking psutil, where there is one.
        if psutil.LINUX and os.stat(f"/proc/{pid}").st_uid != os.getuid():
            return
        process = psutil.Process(pid)
        if may_train(process.cmdline()) and process.uids().real == os.getuid():
            self._candidates[pid] = process


def _root_of(process: psutil.Process) -> psutil.Process:
    """The launcher above a rank, or the process that a worker was forked from."""
    while (parent := process.parent()) and parent.uids().real == os.getuid():
        above = parent.cmdline()
        is_worker = program_of(process.cmdline()) == "multiprocessing" or above == process.cmdline()
        if not (is_launcher(above) or is_worker):
            break
        process = parent
    return process
