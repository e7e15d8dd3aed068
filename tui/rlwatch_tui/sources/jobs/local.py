"""The jobs on this machine: which run each is behind, and the runs that only a job leads to."""

import time
from collections.abc import Sequence
from pathlib import Path

from rlwatch_tui.sources.jobs.job import Job
from rlwatch_tui.sources.jobs.match import Match
from rlwatch_tui.sources.jobs.provider import JobReport, ListedRun, RunFiles, Stopping, Wanted
from rlwatch_tui.sources.jobs.search import JobSearch
from rlwatch_tui.sources.jobs.status import JobStatus
from rlwatch_tui.sources.names import name_of
from rlwatch_tui.sources.problem import Problem

_SAMPLE_SECONDS = 1.0


class LocalJobs:
    """A `JobProvider` for this user's processes."""

    def __init__(self, wanted: Wanted, watching: bool) -> None:
        self._wanted = wanted
        self._watching = watching
        self._search = JobSearch()
        self._matches: dict[Path, Match] = {}
        # The runs that were found through a job. They stay when it ends.
        self._listed: dict[Job, ListedRun] = {}
        self._job_of_pid: Job | None = None
        self._problem: Problem | None = None
        self._sampled_at = 0.0

    def search(self, runs: Sequence[RunFiles]) -> None:
        runs_to_match = [run for run in runs if run.wants_job]
        if not (self._wanted.listed or runs_to_match):
            return
        jobs = self._search.find()
        if self._wanted.listed:
            for job in self._jobs_to_list(jobs):
                self._list(job, runs)
        for run in runs_to_match:
            self._match(run.path).update(run, jobs, self._terminals(), at_once=False)

    def poll(self, runs: Sequence[RunFiles]) -> JobReport:
        if time.monotonic() - self._sampled_at >= _SAMPLE_SECONDS:
            self._sampled_at = time.monotonic()
            for match in self._matches.values():
                match.sample()
        by_path = {run.path: run for run in runs}
        statuses = {}
        for path, match in self._matches.items():
            if status := match.status(by_path.get(path)):
                statuses[path] = status
        listed = {run.path: run for run in self._listed.values()}
        running = [match.job for match in self._matches.values() if not match.has_ended]
        copies_a_pane = any(job and job.pane for job in running)
        return JobReport(statuses, tuple(listed.values()), self._problem, copies_a_pane)

    def stop(self, run: RunFiles, job: JobStatus) -> Stopping | str:
        match = self._match(run.path)
        match.update(run, self._search.find(afresh=True), self._terminals(), at_once=True)
        return match.signal(job)

    def close(self) -> None:
        for match in self._matches.values():
            match.close()

    def _match(self, run: Path) -> Match:
        if run not in self._matches:
            self._matches[run] = Match(self._search, self._watching)
        return self._matches[run]

    def _terminals(self) -> dict[Path, str]:
        jobs = (match.job for match in self._matches.values() if match.job)
        return {job.pane.path: job.terminal for job in jobs if job.pane and job.terminal}

    def _jobs_to_list(self, jobs: Sequence[Job]) -> list[Job]:
        pid = self._wanted.pid
        if pid is None:
            return [job for job in jobs if job in self._listed or _may_have_rows(job)]
        if self._job_of_pid is None and self._problem is None:
            found = self._search.job_of(pid)
            if isinstance(found, str):
                self._problem = Problem(Path(f"PID {pid}"), found)
            else:
                self._job_of_pid = found
        return [self._job_of_pid] if self._job_of_pid else []

    def _list(self, job: Job, known: Sequence[RunFiles]) -> None:
        """Give a job a run: one of those `known`, or else a new one."""
        real_paths = {run.path: run.real_path for run in known}
        is_expected = self._wanted.pid is not None or job.is_surely_training
        listed = self._listed.get(job)
        if listed and job.folder in (None, real_paths.get(listed.path, listed.path)):
            self._listed[job] = listed._replace(is_expected=listed.is_expected or is_expected)
            return
        if listed and (left := self._matches.pop(listed.path, None)):
            left.close()
        job.copy_pane()
        place = _place_of(job)
        path = next((path for path, real in real_paths.items() if real == place), place)
        name = name_of(path) if job.folder else job.name
        self._listed[job] = ListedRun(path, name, is_expected)
        match = self._match(path)
        # A second job that names the folder, like an evaluation, does not displace the first.
        if match.job is None or match.has_ended:
            match.take_listed(job)


def _may_have_rows(job: Job) -> bool:
    job.copy_pane()
    return job.is_surely_training or bool(job.folder or job.logs or job.open_logs)


def _place_of(job: Job) -> Path:
    """Its folder, or else its best log. A job with neither gets a path that never exists."""
    own_logs = [log for log in job.open_logs if log.suffix != ".log"]
    return job.folder or next(iter((*own_logs, *job.logs)), Path(f"/proc/{job.pid}/log"))
