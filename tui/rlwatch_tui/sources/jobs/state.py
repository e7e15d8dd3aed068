"""What a snapshot holds of a run's job and its machine."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from rlwatch_tui.store.series import SeriesView

# The keys of samples, which are W&B's, so that its records and ours are shown alike.
GPU_LOAD, GPU_MEMORY, GPU_BYTES = "gpu", "memoryAllocated", "memoryAllocatedBytes"
GPU_POWER, GPU_TEMPERATURE = "powerWatts", "temp"
CPU, MEMORY_MB, DISK_FREE = "cpu", "proc.memory.rssMB", "disk.freeBytes"


def gpu_key(index: int, reading: str) -> str:
    return f"gpu.{index}.{reading}"


def gpus_in(keys: Iterable[str]) -> tuple[int, ...]:
    matches = (re.match(r"gpu\.(\d{1,3})\.", key) for key in keys)
    return tuple(sorted({int(match[1]) for match in matches if match}))


class ProcessState(NamedTuple):
    pid: int
    alive: bool
    # With any token masked.
    command: str
    # Where we have looked for its metrics.
    places: tuple[str, ...]
    # Why it must not be signalled, if so.
    refusal: str | None
    # Sends SIGTERM, and returns why it did not, if so.
    terminate: Callable[[], str | None]


class Host(NamedTuple):
    # By the second.
    samples: Mapping[str, SeriesView] = {}
    # The GPUs that the job uses, if that is known; else all.
    gpus: tuple[int, ...] = ()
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
