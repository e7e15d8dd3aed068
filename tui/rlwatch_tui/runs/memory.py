"""Dates the samples of a job's memory by step, so that they are judged as logged ones are."""

from collections.abc import Mapping

from rlwatch_tui.sources.jobs.status import (
    FREE_MEMORY_MB,
    GPU_BYTES,
    GPU_MEMORY,
    MEMORY_MB,
    Host,
    gpu_key,
)
from rlwatch_tui.sources.run_data import RunData
from rlwatch_tui.store.memory import SAMPLED_KEYS, MemoryUse
from rlwatch_tui.store.series import Series, SeriesView
from rlwatch_tui.trainers.work import Gauge

_MB = 2**-10
_BYTE = 2**-30


class MemoryRecorder:
    def __init__(self) -> None:
        self._series = {gauge: Series() for gauge in SAMPLED_KEYS}
        # The time of the last sample that each has taken in.
        self._taken_at = dict.fromkeys(SAMPLED_KEYS, 0)

    def update(self, data: RunData, host: Host) -> MemoryUse:
        step = data.store.last_step
        if step is None or not host.samples:
            return MemoryUse()
        # Another user's job on the same machine is no fault of this run's.
        gpus = host.gpus if host.is_recorded else host.job_gpus
        fullest = max(gpus, key=lambda gpu: host.latest(gpu_key(gpu, GPU_BYTES)) or 0, default=-1)
        sources = {
            Gauge.HOST_MEMORY: (host.samples.get(MEMORY_MB), _MB),
            Gauge.GPU_MEMORY: (host.samples.get(gpu_key(fullest, GPU_BYTES)), _BYTE),
        }
        for gauge, (samples, unit) in sources.items():
            self._series[gauge].cut(step + 1)
            if samples:
                times = _step_times(data, self._series[gauge]) if host.is_recorded else None
                self._record(gauge, samples, unit, times or {step: samples.last_step})
        free = host.latest(FREE_MEMORY_MB)
        used = host.latest(gpu_key(fullest, GPU_BYTES))
        percent = host.latest(gpu_key(fullest, GPU_MEMORY))
        return MemoryUse(
            {SAMPLED_KEYS[gauge]: each.view() for gauge, each in self._series.items() if each},
            host_room=None if free is None else free * _MB,
            gpu_size=used * _BYTE * 100 / percent if used and percent else None,
        )

    def _record(
        self, gauge: Gauge, samples: SeriesView, unit: float, times: Mapping[int, float]
    ) -> None:
        """Each step gets the last sample before its time, unless an earlier step got that one."""
        series = self._series[gauge]
        for step, time in times.items():
            row = samples.count_through(time) - 1
            is_new_step = not series or step > series.last_step
            if is_new_step and row >= 0 and samples.steps[row] > self._taken_at[gauge]:
                self._taken_at[gauge] = samples.steps[row]
                series.put(step, samples.values[row] * unit)


def _step_times(data: RunData, recorded: SeriesView) -> dict[int, float]:
    since = recorded.last_step + 1 if recorded else 0
    return dict(zip(*data.clock.columns_from(since), strict=True))
