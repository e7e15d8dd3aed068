"""The jobs on this machine and those in Slurm's queue, as one provider."""

import shutil
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rlwatch_tui.sources.jobs.provider import JobProvider, JobReport, RunFiles, Stopping, Wanted
from rlwatch_tui.sources.jobs.status import JobStatus

if TYPE_CHECKING:
    from rlwatch_tui.sources.slurm.provider import SlurmJobs


class Providers:
    """Each is imported only if it is needed, since that takes as long as reading a run."""

    def __init__(self, wanted: Wanted, watching: bool, may_be_local: bool = True) -> None:
        self._local: JobProvider | None = None
        self._slurm: SlurmJobs | None = None
        if may_be_local:
            from rlwatch_tui.sources.jobs.local import LocalJobs

            self._local = LocalJobs(
                wanted._replace(listed=wanted.listed and not wanted.slurm), watching
            )
        if wanted.slurm or (wanted.attach and shutil.which("squeue")):
            from rlwatch_tui.sources.slurm import provider

            self._slurm = provider.SlurmJobs(wanted, watching)

    @property
    def _each(self) -> list[JobProvider]:
        return [each for each in (self._local, self._slurm) if each]

    def list_slurm_jobs(self) -> None:
        if self._slurm:
            self._slurm.list_jobs()

    def search(self, runs: Sequence[RunFiles]) -> None:
        for each in self._each:
            each.search(runs)

    def poll(self, runs: Sequence[RunFiles]) -> JobReport:
        local = self._local.poll(runs) if self._local else JobReport()
        queued = self._slurm.poll(runs) if self._slurm else JobReport()
        statuses = dict(local.statuses)
        for path, status in queued.statuses.items():
            statuses[path] = _joined(statuses.get(path), status)
        listed = {each.path: each for each in (*queued.listed, *local.listed)}
        problem = local.problem or queued.problem
        return JobReport(statuses, tuple(listed.values()), problem, local.copies_a_pane)

    def stop(self, run: RunFiles, job: JobStatus) -> Stopping | str:
        provider = self._local if job.pid else self._slurm
        return provider.stop(run, job) if provider else f"{job.label} is no longer known"

    def close(self) -> None:
        for each in self._each:
            each.close()


def _joined(local: JobStatus | None, queued: JobStatus) -> JobStatus:
    """On the job's own node both may know it. Only Slurm knows why it ended, or when it will."""
    if local is None:
        return queued
    if local.is_proven and (local.alive or not queued.is_proven):
        is_same_job = queued.is_proven and queued.alive and queued.started <= local.started + 1
        return local._replace(slurm=queued.slurm) if is_same_job else local
    if local.started > ((queued.slurm and queued.slurm.ends) or local.started):
        return local
    return queued._replace(host=local.host)
