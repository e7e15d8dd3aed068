"""What a source of jobs is told about the runs, and what it answers."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from rlwatch_tui.sources.jobs.status import JobStatus
from rlwatch_tui.sources.problem import Problem


class Wanted(NamedTuple):
    """What is wanted of this user's running jobs."""

    # To know the job behind each run that a path leads to.
    attach: bool = False
    # To have them all as runs, or just the one with `pid`.
    listed: bool = False
    pid: int | None = None


class RunFiles(NamedTuple):
    """What a job is matched to a run by."""

    path: Path
    real_path: Path
    # The real paths of the logs that are in use, or that the user named.
    logs: frozenset[Path] = frozenset()
    last_checkpoint: Path | None = None
    # A job that we do not know of may be writing it.
    wants_job: bool = False


class ListedRun(NamedTuple):
    """A run that was found through its job."""

    path: Path
    name: str
    # Its job is surely a trainer's, so it is shown before it has any rows.
    is_expected: bool


class JobReport(NamedTuple):
    # By the path of the run. A job stays when it has ended.
    statuses: Mapping[Path, JobStatus] = {}
    listed: tuple[ListedRun, ...] = ()
    # Why the job that was asked for cannot be shown.
    problem: Problem | None = None


class JobProvider(Protocol):
    """Any of its methods may block. One thread at a time may call them."""

    def search(self, runs: Sequence[RunFiles]) -> None:
        """Look for new jobs, and for the jobs of the runs that want one. This is slow."""

    def poll(self, runs: Sequence[RunFiles]) -> JobReport:
        """How the known jobs are now. This is quick."""

    def stop(self, run: Path, job: JobStatus) -> str | None:
        """Ask a run's job to end. Returns why it was not asked, if so."""

    def close(self) -> None: ...
