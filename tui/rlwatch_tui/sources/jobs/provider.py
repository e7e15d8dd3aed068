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
    # The same for Slurm's jobs, in place of this machine's.
    slurm: bool = False
    job: str | None = None
    # To list Slurm's jobs after all, if nothing else is found.
    falls_back: bool = False
    # The paths are shown beside a single job too.
    keeps_paths: bool = False


class RunFiles(NamedTuple):
    """What a job is matched to a run by."""

    path: Path
    real_path: Path
    # The real paths of its own logs, and of those that the user named.
    logs: frozenset[Path] = frozenset()
    # The real paths of the logs that its trainer writes now, a job's console among them.
    live_logs: frozenset[Path] = frozenset()
    # If it has stalled or crashed, when it last made progress.
    halted_since: float | None = None
    last_checkpoint: Path | None = None
    # A job may be writing it.
    wants_job: bool = False
    # When its last step was written.
    written_at: float | None = None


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
    # A running job's output is copied from its tmux pane at each poll.
    copies_a_pane: bool = False


class Stopping(Protocol):
    """A job that has been asked to end. Any thread may use it."""

    @property
    def subject(self) -> str:
        """What was asked, as in "PID 7 and 8"."""

    @property
    def deed(self) -> str:
        """What rlwatch did, as in "sent SIGTERM to PID 7"."""

    def still_running(self) -> str | None:
        """What has not ended yet, in the same form as `subject`."""

    def give_up(self) -> None:
        """It has gone on training, so a later end is not our doing."""


class JobProvider(Protocol):
    """Any of its methods may block. One thread at a time may call them."""

    def search(self, runs: Sequence[RunFiles]) -> None:
        """Look for new jobs, and for the jobs of the runs that want one. This is slow."""

    def poll(self, runs: Sequence[RunFiles]) -> JobReport:
        """How the known jobs are now. This is quick."""

    def stop(self, run: RunFiles, job: JobStatus) -> Stopping | str:
        """Take the proof again, and ask the job to end. Returns why it was not asked, if so."""

    def close(self) -> None: ...
