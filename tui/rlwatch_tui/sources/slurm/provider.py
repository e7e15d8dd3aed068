"""This user's Slurm jobs: which run each is behind, and the runs that only a job leads to."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from rlwatch_tui.sources.jobs.command_line import shown_command
from rlwatch_tui.sources.jobs.provider import JobReport, ListedRun, RunFiles, Stopping, Wanted
from rlwatch_tui.sources.jobs.status import JobStatus
from rlwatch_tui.sources.names import name_of
from rlwatch_tui.sources.problem import Problem
from rlwatch_tui.sources.slurm import commands
from rlwatch_tui.sources.slurm.job import QueuedJob
from rlwatch_tui.sources.slurm.queue import QUERY_SECONDS, Queue
from rlwatch_tui.sources.slurm.script import UNKNOWN
from rlwatch_tui.store.slurm import Stage

_SLURM = Path("Slurm")
_MOST_ENDED = 200
# How long the answer is waited for: when it is all that was asked for, and when it is an extra.
_WAIT_SECONDS = 7.0
_SHORT_WAIT_SECONDS = 1.0
# The first query after a cancel comes this soon, and each later one twice as late.
_CONFIRM_SECONDS = 1.0
# Of several jobs that lead to one run, the one whose stage comes first here is its job.
_PRECEDENCE = (Stage.RUNNING, Stage.ENDING, Stage.WAITING, Stage.ENDED)


class SlurmJobs:
    """A `JobProvider`."""

    def __init__(self, wanted: Wanted, watching: bool) -> None:
        self._wanted_id = wanted.job
        self._lists_jobs = wanted.slurm
        self._was_asked_for = wanted.slurm
        self._watching = watching
        self._queue = Queue(with_ended=wanted.slurm)
        self._jobs: dict[str, QueuedJob] = {}
        self._listed: dict[Path, tuple[ListedRun, QueuedJob]] = {}
        self._has_left_out = False
        # Those that the jobs were last brought up to date with.
        self._records: Mapping[str, commands.Record] | None = None

    def list_jobs(self) -> None:
        """From now on, as if they had been wanted from the start."""
        self._lists_jobs = True
        self._queue.include_ended()

    def search(self, runs: Sequence[RunFiles]) -> None:
        if not (self._lists_jobs or any(run.wants_job for run in runs)):
            return
        is_awaited = self._lists_jobs and not self._watching
        self._queue.refresh(_WAIT_SECONDS if is_awaited else _SHORT_WAIT_SECONDS)
        self._look_around()

    def poll(self, runs: Sequence[RunFiles]) -> JobReport:
        if self._jobs or self._lists_jobs:
            self._queue.refresh()
        if self._queue.records is not self._records:
            self._look_around()
        by_path = {run.path: run for run in runs}
        statuses = {}
        for path in {**by_path, **self._listed}:
            run = by_path.get(path, RunFiles(path, path))
            if job := self._job_of(run):
                statuses[path] = self._status(job, run)
        listed = tuple(listed for listed, _ in self._listed.values())
        return JobReport(statuses, listed, self._problem())

    def stop(self, run: RunFiles, job: JobStatus) -> Stopping | str:
        if not self._queue.refresh(_WAIT_SECONDS, at_once=True):
            return self._queue.problem or "Slurm does not answer"
        self._look_around()
        found = self._job_of(run)
        if found is None or self._status(found, run).identity != job.identity:
            return f"{job.label} has ended, or no longer writes this run"
        if refusal := found.refusal(run, self._others(found), afresh=True):
            return refusal
        try:
            commands.cancel(found.record.job)
        except commands.SlurmError as error:
            return str(error)
        return _CancelledJob(found.record.job.id, self._queue)

    def close(self) -> None:
        """Nothing of it lasts."""

    def _others(self, job: QueuedJob) -> list[QueuedJob]:
        return [each for each in self._jobs.values() if each is not job]

    def _look_around(self) -> None:
        self._records = self._queue.records
        records = sorted((self._records or {}).values(), key=lambda each: each.job.ends or 0)
        ended = [each.job.id for each in records if each.job.stage is Stage.ENDED]
        left_out = {name for name in ended[:-_MOST_ENDED] if not self._is_the_one_wanted(name)}
        self._has_left_out = bool(left_out)
        records = [each for each in records if each.job.id not in left_out]
        self._jobs = {
            each.job.id: self._jobs.get(each.job.id) or QueuedJob(each) for each in records
        }
        for record in records:
            job = self._jobs[record.job.id]
            job.look_around(record, self._queue.scripts.get(record.array_number), self._others(job))
        if self._lists_jobs:
            self._list()

    def _is_the_one_wanted(self, name: str) -> bool:
        return self._wanted_id in (name, name.partition("_")[0])

    def _list(self) -> None:
        jobs = [
            job
            for name, job in self._jobs.items()
            if not self._wanted_id
            or self._is_the_one_wanted(name)
            or self._wanted_id == job.record.number
        ]
        places: dict[Path, tuple[str, QueuedJob]] = {}
        for job in sorted(jobs, key=_precedence):
            record = job.record
            free = [folder for folder in job.folders if folder not in places]
            places.update({folder: (name_of(folder), job) for folder in free})
            # One that has ended, and whose run a later job has taken up, is part of that run.
            if not (free or (job.folders and job.stage is Stage.ENDED)):
                consoles = (each for each in job.consoles if job.has_run and each not in places)
                path = next(consoles, Path(f"/proc/slurm/{record.job.id}"))
                places[path] = (f"{record.job.name} {record.job.id}", job)
        uses = Counter(name for name, _ in places.values())
        self._listed = {
            path: (
                ListedRun(path, name if uses[name] == 1 else f"{name} {job.record.job.id}", True),
                job,
            )
            for path, (name, job) in places.items()
        }

    def _job_of(self, run: RunFiles) -> QueuedJob | None:
        if run.path in self._listed:
            return self._listed[run.path][1]
        return min(
            (job for job in self._jobs.values() if job.leads_to(run)), key=_precedence, default=None
        )

    def _status(self, job: QueuedJob, run: RunFiles) -> JobStatus:
        record = job.record
        slurm = record.job if job.has_run else record.job._replace(started=None, ends=None)
        others = self._others(job)
        is_shared = len(job.folders) > 1 or any(
            each.stage is Stage.RUNNING and not set(each.consoles).isdisjoint(job.consoles)
            for each in others
        )
        command = job.launches[0].command if job.launches else record.command.split()
        return JobStatus(
            pid=0,
            started=slurm.started or 0.0,
            command=shown_command([word.replace(UNKNOWN, "…") for word in command]) or slurm.name,
            ended_at=job.ended_at,
            places=(*map(str, (*job.folders, *job.consoles)),),
            logs=tuple(job.consoles) if job.has_run and not is_shared else (),
            is_proven=job.accounts_for(run),
            refusal=job.refusal(run, others, afresh=False),
            slurm=slurm,
            trains=job.trains,
        )

    def _problem(self) -> Problem | None:
        queue = self._queue
        if not (self._was_asked_for or self._jobs):
            # Where Slurm has never answered, its commands may only be installed.
            return None
        if queue.problem:
            return Problem(_SLURM, queue.problem)
        if queue.records is None:
            return None if self._watching else Problem(_SLURM, "squeue does not answer")
        if self._wanted_id and not self._listed:
            return Problem(Path(f"job {self._wanted_id}"), "Slurm knows no such job of yours")
        if self._has_left_out and self._lists_jobs and not self._wanted_id:
            return Problem(_SLURM, f"shows only the last {_MOST_ENDED} jobs that ended; use --job")
        return None


def _precedence(job: QueuedJob) -> tuple[int, float]:
    """Of running jobs the oldest, since what reads a run starts later. Else the latest."""
    started = job.record.job.started or 0
    return _PRECEDENCE.index(job.stage), started if job.stage is Stage.RUNNING else -started


class _CancelledJob:
    """A `Stopping`."""

    def __init__(self, name: str, queue: Queue) -> None:
        self._name = name
        self._queue = queue
        self._wait = _CONFIRM_SECONDS
        self._due_at = time.monotonic() + self._wait
        self.subject = f"job {name}"
        self.deed = f"cancelled {self.subject}"

    def still_running(self) -> str | None:
        if time.monotonic() >= self._due_at:
            self._queue.refresh(_WAIT_SECONDS, at_once=True)
            self._wait = min(2 * self._wait, QUERY_SECONDS)
            self._due_at = time.monotonic() + self._wait
        record = (self._queue.records or {}).get(self._name)
        return self.subject if record and record.job.stage is not Stage.ENDED else None

    def give_up(self) -> None:
        """Slurm's own state says how it ends."""
