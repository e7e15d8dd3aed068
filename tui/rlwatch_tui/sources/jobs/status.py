"""A run's job and its machine, as frozen plain data."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from rlwatch_tui.store.series import SeriesView
from rlwatch_tui.store.slurm import SlurmJob

# The keys of samples, which are W&B's, so that its records and ours are shown alike.
GPU_LOAD, GPU_MEMORY, GPU_BYTES = "gpu", "memoryAllocated", "memoryAllocatedBytes"
GPU_POWER, GPU_TEMPERATURE = "powerWatts", "temp"
CPU, MEMORY_MB, DISK_FREE = "cpu", "proc.memory.rssMB", "disk.freeBytes"
FREE_MEMORY_MB = "proc.memory.availableMB"
NO_DRIVER_ANSWER = "the GPU driver does not answer"


def gpu_key(index: int, reading: str) -> str:
    return f"gpu.{index}.{reading}"


def gpus_in(keys: Iterable[str]) -> tuple[int, ...]:
    matches = (re.match(r"gpu\.(\d{1,3})\.", key) for key in keys)
    return tuple(sorted({int(match[1]) for match in matches if match}))


class Host(NamedTuple):
    # By the second.
    samples: Mapping[str, SeriesView] = {}
    # The GPUs to show: the job's and any with a fault, or all if the job's cannot be told.
    gpus: tuple[int, ...] = ()
    # Those on which the driver lists a process of the job. Only they say anything about it.
    job_gpus: tuple[int, ...] = ()
    # Those that are split into MIG instances.
    partitioned_gpus: tuple[int, ...] = ()
    notice: str | None = None
    # The size of the last checkpoint.
    checkpoint_bytes: int | None = None
    # They were recorded by a tracker, and are not of this moment.
    is_recorded: bool = False

    def latest(self, key: str) -> float | None:
        """None if the last sample lacks it, as it does for a GPU that is lost."""
        series = self.samples.get(key)
        newest = max((each.last_step for each in self.samples.values()), default=0)
        return series.last_value if series and series.last_step >= newest - 30 else None


class JobStatus(NamedTuple):
    # 0 for a job that only Slurm knows of.
    pid: int
    # When the process began, which tells it from a later one with the same PID.
    started: float
    # With any token masked.
    command: str
    # When it was seen to have ended, by `steady_time`.
    ended_at: float | None = None
    # Where we have looked for its metrics.
    places: tuple[str, ...] = ()
    # The files that hold its console output.
    logs: tuple[Path, ...] = ()
    # What the user should know about those files.
    notice: str | None = None
    # There is proof that it writes the run, or did until it ended. Else only clues point to it.
    is_proven: bool = False
    # Why it must not be signalled, if so.
    refusal: str | None = None
    # It has a handler for SIGTERM, or ignores it.
    handles_sigterm: bool = False
    # It ended after some rlwatch had signalled it.
    was_signalled: bool = False
    host: Host = Host()
    slurm: SlurmJob | None = None
    # False for a Slurm job whose script starts nothing that looks like training.
    trains: bool = True

    @property
    def label(self) -> str:
        return f"job {self.slurm.id}" if self.slurm and not self.pid else f"PID {self.pid}"

    @property
    def alive(self) -> bool:
        return self.ended_at is None

    @property
    def identity(self) -> tuple[str, float]:
        return self.label, self.started
