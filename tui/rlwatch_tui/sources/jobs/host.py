"""Sampling a job's machine, on threads of its own: a hung driver or disk holds up nothing else."""

import os
import shutil
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from rlwatch_tui.sources.jobs import proc
from rlwatch_tui.sources.jobs.gpus import GpuSample, open_driver, sample_gpus
from rlwatch_tui.sources.jobs.job import Job
from rlwatch_tui.sources.jobs.status import (
    CPU,
    DISK_FREE,
    FREE_MEMORY_MB,
    MEMORY_MB,
    NO_DRIVER_ANSWER,
    Host,
)
from rlwatch_tui.store.series import Series, SeriesView
from rlwatch_tui.text.debug_log import failure

SAMPLE_SECONDS = 5.0
# Some four hours are kept.
_MAX_SAMPLES = 4000
# A driver that is silent for the time of this many samples has hung.
_HUNG_SAMPLES = 4
# Finding the job's processes means reading every process, so it is done once in this many samples.
_SAMPLES_PER_SEARCH = 6
# A checkpoint's size is taken once nothing more can be on its way into it.
_SETTLED_SECONDS = 2


class HostWatch:
    """Each attribute is written by one thread only, and replaced whole."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._closed = threading.Event()
        self._checkpoint: Path | None = None
        self._failure: str | None = None
        # Written by the GPUs' thread. The time is that of the question now before the driver.
        self._gpu_sample = GpuSample({})
        self._asked_at: float | None = None
        # Written by the job's thread.
        self._host = Host()
        self._processes = job.processes()
        self._series: dict[str, Series] = {}
        self._cpu_seconds: dict[psutil.Process, float] = {}
        self._cpu_read_at = 0.0
        self._measured_checkpoint: Path | None = None
        self._checkpoint_bytes: int | None = None
        for work in (self._sample_gpus, self._sample_job):
            threading.Thread(
                target=self._run, args=(work,), name="rlwatch-host", daemon=True
            ).start()

    @property
    def host(self) -> Host:
        asked_at = self._asked_at
        if self._failure:
            return self._host._replace(notice=self._failure)
        if asked_at and time.monotonic() - asked_at > _HUNG_SAMPLES * SAMPLE_SECONDS:
            return self._host._replace(notice=NO_DRIVER_ANSWER)
        return self._host

    def note_checkpoint(self, checkpoint: Path | None) -> None:
        """The run's last checkpoint, whose size and disk are watched."""
        self._checkpoint = checkpoint

    def close(self) -> None:
        self._closed.set()

    def _run(self, work: Callable[[], None]) -> None:
        try:
            work()
        except Exception as error:
            self._failure = failure("sampling the machine", error)

    def _goes_on_after(self, seconds: float) -> bool:
        return not self._closed.wait(seconds) and self._job.ended_at is None

    def _sample_gpus(self) -> None:
        self._asked_at = time.monotonic()
        nvml = open_driver()
        while nvml:
            self._asked_at = time.monotonic()
            self._gpu_sample = sample_gpus(nvml, {each.pid for each in self._processes})
            self._asked_at = None
            if not self._goes_on_after(SAMPLE_SECONDS):
                break
        self._asked_at = None

    def _sample_job(self) -> None:
        # CPU time is a difference, so it needs a reading to start from.
        self._process_values()
        wait = SAMPLE_SECONDS / 10
        sample_count = 0
        recorded: GpuSample | None = None
        while self._goes_on_after(wait):
            wait = SAMPLE_SECONDS
            sample_count += 1
            if sample_count % _SAMPLES_PER_SEARCH == 0:
                self._processes = self._job.processes()
            values = self._process_values() | self._disk_values()
            gpus = self._gpu_sample
            if gpus is not recorded:
                values |= gpus.values
                recorded = gpus
            # All of a moment's readings are published together, so that they cost one repaint.
            self._host = Host(
                samples=self._record(values),
                gpus=gpus.gpus,
                job_gpus=gpus.job_gpus,
                partitioned_gpus=gpus.partitioned_gpus,
                notice=gpus.notice,
                checkpoint_bytes=self._checkpoint_bytes,
            )

    def _process_values(self) -> dict[str, float]:
        now = time.monotonic()
        cpu_seconds = {}
        memory = 0
        for process in self._processes:
            with suppress(psutil.Error):
                times = process.cpu_times()
                cpu_seconds[process] = times.user + times.system
                memory += process.memory_info().rss
        used = sum(
            seconds - self._cpu_seconds.get(process, seconds)
            for process, seconds in cpu_seconds.items()
        )
        elapsed = now - self._cpu_read_at
        self._cpu_seconds = cpu_seconds
        self._cpu_read_at = now
        free = psutil.virtual_memory().available
        if limit := proc.memory_limit(self._job.pid):
            free = min(free, max(limit - memory, 0))
        return {CPU: 100 * used / elapsed, MEMORY_MB: memory / 2**20, FREE_MEMORY_MB: free / 2**20}

    def _disk_values(self) -> dict[str, float]:
        values: dict[str, float] = {}
        checkpoint = self._checkpoint
        folder = checkpoint.parent if checkpoint else self._job.folder
        with suppress(OSError):
            values[DISK_FREE] = shutil.disk_usage(folder or self._job.cwd).free
            if checkpoint and checkpoint != self._measured_checkpoint and _has_settled(checkpoint):
                self._measured_checkpoint = checkpoint
                self._checkpoint_bytes = _size_of(checkpoint)
        return values

    def _record(self, values: dict[str, float]) -> dict[str, SeriesView]:
        for key, value in values.items():
            series = self._series.setdefault(key, Series())
            if len(series) >= _MAX_SAMPLES:
                kept = series.columns_from(series.steps[_MAX_SAMPLES // 4])
                series = self._series[key] = Series()
                series.extend(*kept)
            series.put(int(time.time()), value)
        return {key: series.view() for key, series in self._series.items()}


def _has_settled(checkpoint: Path) -> bool:
    return time.time() - checkpoint.stat().st_mtime > _SETTLED_SECONDS


def _size_of(folder: Path) -> int:
    total = 0
    for place, _, names in os.walk(folder):
        total += sum(os.lstat(os.path.join(place, name)).st_size for name in names)
    return total
