"""What Slurm says of one job."""

from enum import Enum
from typing import NamedTuple

_RUNNING = ("RUNNING", "RESIZING", "SIGNALING")
_ENDING = ("COMPLETING", "STAGE_OUT")
COMPLETED = "COMPLETED"
# Our own state, for a job that left the queue before we saw how it ended.
GONE = "GONE"
# How a job can fail, in words that follow "The trainer crashed:".
FAILURES = {
    "TIMEOUT": "Slurm's time limit ended the job",
    "DEADLINE": "Slurm's deadline ended the job",
    "OUT_OF_MEMORY": "Slurm ended the job for lack of host memory",
    "NODE_FAIL": "its node failed",
    "BOOT_FAIL": "its node failed to start",
    "PREEMPTED": "Slurm pre-empted the job",
    "FAILED": "its job failed, with no error in the log",
    GONE: "its job left Slurm's queue, with no error in the log",
}


class Stage(Enum):
    # Also after a requeue, and while it is suspended.
    WAITING = "waiting"
    RUNNING = "running"
    # Its processes are being ended, and Slurm does not yet say why.
    ENDING = "ending"
    ENDED = "ended"


class SlurmJob(NamedTuple):
    # As `scancel` takes it. An array's task is `123_4`, since a bare number can mean them all.
    id: str
    name: str
    state: str
    reason: str = ""
    nodes: str = ""
    started: float | None = None
    # When it ended, or when its time limit will end it.
    ends: float | None = None
    restarts: int = 0
    # When Slurm was asked, by `steady_time`.
    asked_at: float = 0.0

    @property
    def stage(self) -> Stage:
        if self.state in _RUNNING:
            return Stage.RUNNING
        if self.state in _ENDING:
            return Stage.ENDING
        if self.state in ("CANCELLED", COMPLETED, "REVOKED", *FAILURES):
            return Stage.ENDED
        return Stage.WAITING

    @property
    def state_words(self) -> str:
        words = self.state.lower().replace("_", " ")
        return f"{words} ({self.reason})" if self.reason and self.stage is Stage.WAITING else words

    def seconds_left(self, now: float) -> float | None:
        return max(self.ends - now, 0) if self.ends and self.stage is Stage.RUNNING else None
