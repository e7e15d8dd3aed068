"""Which job is behind which run, and the runs that only a job leads to."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from rlwatch_tui.runs.attachment import Attachment
from rlwatch_tui.runs.run import Run
from rlwatch_tui.sources.jobs.job import Job
from rlwatch_tui.sources.jobs.search import JobSearch
from rlwatch_tui.sources.problem import Problem


class Jobs:
    def __init__(self, new_run: Callable[[Path, str | None], Run], watching: bool) -> None:
        self._new_run, self._watching = new_run, watching
        self._search = JobSearch()
        self._own: dict[Job, Run] = {}
        self._started: set[Job] = set()
        self._by_pid: Job | str | None = None
        self.problem: Problem | None = None

    @property
    def runs(self) -> list[Run]:
        """Those that were found through a job. They stay when it ends."""
        return list({run.feed.path: run for run in self._own.values()}.values())

    def list_jobs(self, known: Sequence[Run], pid: int | None) -> None:
        """Give each job a run: one of those `known`, or else a new one."""
        if pid is not None:
            self._by_pid = self._by_pid or self._search.job_of(pid)
            if isinstance(self._by_pid, str):
                self.problem = Problem(Path(f"PID {pid}"), self._by_pid)
                return
            self._search.find()
        for job in [self._by_pid] if isinstance(self._by_pid, Job) else self._search.find():
            if job in self._own or pid or job.is_surely_training or self._may_have_rows(job):
                self._give_run(job, [*self.runs, *known], is_wanted=pid is not None)

    def attach(self, runs: Sequence[Run]) -> None:
        """Find the jobs of runs that were given by their paths."""
        free = [run for run in runs if run.wants_job]
        jobs = self._search.find() if free else []
        for run in free:
            mine = [job for job in jobs if _writes_to(job, run)]
            if len(mine) == 1:
                self._attach(mine[0], run, is_certain=_writes_to(mine[0], run, surely=True))

    def close(self) -> None:
        for job in self._started:
            job.close()

    def _may_have_rows(self, job: Job) -> bool:
        self._start(job)
        return bool(job.folder or job.logs or job.open_logs)

    def _give_run(self, job: Job, known: Sequence[Run], is_wanted: bool) -> None:
        self._start(job)
        own_logs = [log for log in job.open_logs if log.suffix != ".log"]
        path = (
            job.folder or next(iter((*own_logs, *job.logs)), None) or Path(f"/proc/{job.pid}/log")
        )
        run = self._own.get(job)
        if run is None or (job.folder and not _is_same(run.feed.path, job.folder)):
            run = next((each for each in known if _is_same(each.feed.path, path)), None)
            run = run or self._new_run(path, None if job.folder else job.name)
            self._attach(job, run, is_certain=job.is_folder_certain or not job.folder)
            run.is_job = True
            run.is_expected = is_wanted or job.is_surely_training
            self._own = {**self._own, job: run}
        run.is_expected |= job.is_surely_training

    def _attach(self, job: Job, run: Run, is_certain: bool) -> None:
        self._start(job)
        if run.attachment:
            run.attachment.close()
        run.attachment = Attachment(job, is_certain, self._watching)

    def _start(self, job: Job) -> None:
        if job not in self._started:
            self._started = {job, *(each for each in self._started if each.ended_at is None)}
            job.attach(self._watching)


def _writes_to(job: Job, run: Run, surely: bool = False) -> bool:
    paths = {os.path.realpath(log) for log in (run.feed.path, *run.feed.named_logs)}
    paths |= {os.path.realpath(source.path) for source in run.feed.current}
    folder = job.folder if job.is_folder_certain or not surely else None
    return not paths.isdisjoint(map(str, filter(None, (folder, *job.consoles, *job.open_logs))))


def _is_same(first: Path, second: Path) -> bool:
    return os.path.realpath(first) == os.path.realpath(second)
