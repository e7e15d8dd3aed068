"""Sampling a job's machine, on threads of its own: a hung driver or disk holds up nothing else."""

import os
import shutil
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from rlwatch_tui.sources.jobs.gpus import open_driver, sample_gpus
from rlwatch_tui.sources.jobs.job import Job
from rlwatch_tui.sources.jobs.status import CPU, DISK_FREE, MEMORY_MB, Host
from rlwatch_tui.store.series import Series
from rlwatch_tui.text.debug_log import failure
from rlwatch_tui.text.formatting import listing

SAMPLE_SECONDS = 5.0
# Some four hours are kept.
_MOST_SAMPLES = 4000
_HUNG_SAMPLES = 4
_FAMILY_SAMPLES = 6
# A checkpoint's size is taken once nothing more can be on its way into it.
_SETTLED_SECONDS = 2


class HostWatch:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._checkpoint: Path | None = None
        self._series: dict[str, Series] = {}
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._host = Host()
        self._family: list[psutil.Process] = []
        self._samples = 0
        self._cpu: tuple[float, dict[psutil.Process, float]] = (0.0, {})
        self._sized: Path | None = None
        self._gpu_values: dict[str, float] = {}
        self._asked_at: float | None = None
        for work in (self._sample_gpus, self._sample_job):
            threading.Thread(
                target=self._run, args=(work,), name="rlwatch-host", daemon=True
            ).start()

    @property
    def host(self) -> Host:
        if self._asked_at and time.monotonic() - self._asked_at > _HUNG_SAMPLES * SAMPLE_SECONDS:
            return self._host._replace(notice="the GPU driver does not answer")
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
            self._asked_at = None
            self._update(notice=failure("sampling the machine", error))

    def _goes_on(self, seconds: float) -> bool:
        return not self._closed.wait(seconds) and self._job.ended_at is None

    def _sample_gpus(self) -> None:
        self._asked_at = time.monotonic()
        nvml = open_driver()
        while nvml:
            self._asked_at = time.monotonic()
            values, used, lost = sample_gpus(nvml, {each.pid for each in self._family})
            self._asked_at, self._gpu_values = None, values
            notice = f"GPU {listing(list(map(str, lost)))} does not answer" if lost else None
            self._update(gpus=tuple(sorted({*used, *lost})), notice=notice)
            if not self._goes_on(SAMPLE_SECONDS):
                break
        self._asked_at = None

    def _sample_job(self) -> None:
        self._job_values()
        # All of a moment's readings are published together, so that they cost one repaint.
        wait = SAMPLE_SECONDS / 10
        while self._goes_on(wait):
            values, self._gpu_values, wait = self._gpu_values, {}, SAMPLE_SECONDS
            self._note({**values, **self._job_values()})

    def _job_values(self) -> dict[str, float]:
        # Finding the children means reading every process, so that is done less often.
        if self._samples % _FAMILY_SAMPLES == 0:
            self._family = self._job.processes()
        self._samples += 1
        times, memory, now = {}, 0, time.monotonic()
        for process in self._family:
            with suppress(psutil.Error):
                times[process] = sum(process.cpu_times()[:2])
                memory += process.memory_info().rss
        (then, before), self._cpu = self._cpu, (now, times)
        used = sum(seconds - before.get(process, seconds) for process, seconds in times.items())
        values = {CPU: 100 * used / (now - then), MEMORY_MB: memory / 2**20}
        with suppress(OSError):
            saved = self._checkpoint
            folder = saved.parent if saved else self._job.folder
            values[DISK_FREE] = shutil.disk_usage(folder or self._job.cwd).free
            if (
                saved
                and saved != self._sized
                and time.time() - saved.stat().st_mtime > _SETTLED_SECONDS
            ):
                self._sized = saved
                self._update(checkpoint_bytes=_size_of(saved))
        return values

    def _note(self, values: dict[str, float]) -> None:
        for key, value in values.items():
            series = self._series.setdefault(key, Series())
            if len(series) >= _MOST_SAMPLES:
                kept = series.columns_from(series.steps[_MOST_SAMPLES // 4])
                series = self._series[key] = Series()
                series.extend(*kept)
            series.put(int(time.time()), value)
        self._update(samples={key: series.view() for key, series in self._series.items()})

    def _update(self, **fields: object) -> None:
        with self._lock:
            self._host = self._host._replace(**fields)  # type: ignore[arg-type]


def _size_of(folder: Path) -> int:
    walk = os.walk(folder)
    return sum(
        os.lstat(os.path.join(place, name)).st_size for place, _, names in walk for name in names
    )
