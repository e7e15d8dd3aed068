"""The jobs on this machine: which run each is behind, and the runs that only a job leads to."""

from collections.abc import Sequence
from pathlib import Path

from rlwatch_tui.sources.jobs.host import HostWatch
from rlwatch_tui.sources.jobs.job import Job
from rlwatch_tui.sources.jobs.provider import JobReport, ListedRun, RunFiles, Wanted
from rlwatch_tui.sources.jobs.search import JobSearch
from rlwatch_tui.sources.jobs.status import JobStatus
from rlwatch_tui.sources.names import name_of
from rlwatch_tui.sources.problem import Problem


class _Match:
    """A job, as the one behind a run."""

    def __init__(self, job: Job, is_certain: bool, watching: bool) -> None:
        self.job = job
        self._is_certain = is_certain
        self._host_watch = HostWatch(job) if watching else None

    def status(self, run: RunFiles | None) -> JobStatus:
        status = self.job.status(self._is_certain)
        if self._host_watch is None:
            return status
        self._host_watch.note_checkpoint(run.last_checkpoint if run else None)
        return status._replace(host=self._host_watch.host)

    def close(self) -> None:
        if self._host_watch:
            self._host_watch.close()


class LocalJobs:
    """A `JobProvider` for this user's processes."""

    def __init__(self, wanted: Wanted, watching: bool) -> None:
        self._wanted = wanted
        self._watching = watching
        self._search = JobSearch()
        self._matches: dict[Path, _Match] = {}
        # The runs that were found through a job. They stay when it ends.
        self._listed: dict[Job, ListedRun] = {}
        self._job_of_pid: Job | None = None
        self._problem: Problem | None = None

    def search(self, runs: Sequence[RunFiles]) -> None:
        if not (self._wanted.listed or any(run.wants_job for run in runs)):
            return
        jobs = self._search.find()
        if self._wanted.listed:
            for job in self._jobs_to_list(jobs):
                self._list(job, runs)
        for run in runs:
            known = self._matches.get(run.path)
            if run.wants_job and not (known and known.job.ended_at is None):
                writers = [job for job in jobs if _writes_to(job, run)]
                if len(writers) == 1:
                    self._match(run.path, writers[0], _writes_to(writers[0], run, surely=True))

    def poll(self, runs: Sequence[RunFiles]) -> JobReport:
        by_path = {run.path: run for run in runs}
        statuses = {}
        for path, match in self._matches.items():
            if match.job.is_alive():
                match.job.copy_pane()
            statuses[path] = match.status(by_path.get(path))
        listed = {run.path: run for run in self._listed.values()}
        return JobReport(statuses, tuple(listed.values()), self._problem)

    def stop(self, run: Path, job: JobStatus) -> str | None:
        match = self._matches.get(run)
        if match is None or match.job.status().identity != job.identity:
            return f"PID {job.pid} has ended"
        return match.job.terminate()

    def close(self) -> None:
        for match in self._matches.values():
            match.close()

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
        job.copy_pane()
        real_paths = {run.path: run.real_path for run in known}
        is_expected = self._wanted.pid is not None or job.is_surely_training
        listed = self._listed.get(job)
        if listed and job.folder in (None, real_paths.get(listed.path, listed.path)):
            self._listed[job] = listed._replace(is_expected=listed.is_expected or is_expected)
            return
        place = _place_of(job)
        path = next((path for path, real in real_paths.items() if real == place), place)
        name = name_of(path) if job.folder else job.name
        self._listed[job] = ListedRun(path, name, is_expected)
        self._match(path, job, is_certain=job.is_folder_certain or not job.folder)

    def _match(self, run: Path, job: Job, is_certain: bool) -> None:
        if run in self._matches:
            self._matches[run].close()
        self._matches[run] = _Match(job, is_certain, self._watching)


def _may_have_rows(job: Job) -> bool:
    job.copy_pane()
    return job.is_surely_training or bool(job.folder or job.logs or job.open_logs)


def _place_of(job: Job) -> Path:
    """Its folder, or else its best log. A job with neither gets a path that never exists."""
    own_logs = [log for log in job.open_logs if log.suffix != ".log"]
    return job.folder or next(iter((*own_logs, *job.logs)), Path(f"/proc/{job.pid}/log"))


def _writes_to(job: Job, run: RunFiles, surely: bool = False) -> bool:
    places = {*job.consoles, *job.open_logs}
    if job.folder and (job.is_folder_certain or not surely):
        places.add(job.folder)
    return not places.isdisjoint({run.real_path, *run.logs})
