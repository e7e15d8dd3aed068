"""The job and its machine, in words and as series to chart."""

from array import array
from functools import lru_cache
from typing import NamedTuple

from rlwatch_tui.runs.snapshot import Metric, Snapshot
from rlwatch_tui.sources.jobs.status import (
    CPU,
    DISK_FREE,
    GPU_BYTES,
    GPU_LOAD,
    GPU_MEMORY,
    GPU_POWER,
    GPU_TEMPERATURE,
    MEMORY_MB,
    Host,
    JobStatus,
    gpu_key,
)
from rlwatch_tui.store.series import Series, SeriesView
from rlwatch_tui.text.formatting import count, size

_LONGEST_COMMAND = 160


class Gauge(NamedTuple):
    metric: Metric | None
    text: str


class Device(NamedTuple):
    """One GPU, or the job itself."""

    name: str
    gauges: tuple[Gauge, ...]


def job_line(process: JobStatus) -> str:
    command = process.command[:_LONGEST_COMMAND] + "…" * (len(process.command) > _LONGEST_COMMAND)
    return f"PID {process.pid}{'' if process.alive else ', ended'}: {command}"


def waiting_for(run: Snapshot) -> tuple[str, ...]:
    """What was looked at, for a job that has shown no rows."""
    if run.job is None:
        return ()
    return job_line(run.job), f"Looked at {', '.join(run.job.places)}."


def machine_summary(run: Snapshot) -> tuple[str, ...]:
    """Short facts for one line, the most important first."""
    host, process, facts = run.host, run.job, []
    if not (process and process.alive):
        return ()
    loads = [
        load for index in host.gpus if (load := host.latest(gpu_key(index, GPU_LOAD))) is not None
    ]
    if loads:
        low, high = round(min(loads)), round(max(loads))
        facts.append(f"{count(len(loads), 'GPU')} {low}{f'–{high}' * (high > low)}%")
    shares = [host.latest(gpu_key(index, GPU_MEMORY)) for index in host.gpus]
    if fullest := max(filter(None, shares), default=None):
        facts.append(f"{fullest:.0f}% full")
    gauges = zip(("CPU {}", "RAM {}", "{} free"), _job(host).gauges, strict=True)
    facts += [words.format(gauge.text) for words, gauge in gauges if gauge.text]
    return (f"pid {process.pid}", *filter(None, [host.notice]), *facts)


def devices(host: Host) -> list[Device]:
    found = [*(_gpu(host, index) for index in host.gpus), _job(host)]
    return [device for device in found if any(gauge.metric for gauge in device.gauges) or host.gpus]


def _gpu(host: Host, index: int) -> Device:
    def gauge(reading: str, label: str, unit: str) -> Gauge:
        value = host.latest(gpu_key(index, reading))
        text = "" if value is None else f"{value:.0f}{unit}"
        metric = _metric(host, gpu_key(index, reading), f"GPU {index} {label}", 100 * (unit == "%"))
        return Gauge(metric and metric._replace(is_fraction=unit == "%"), text)

    memory, used = gauge(GPU_MEMORY, "memory", "%"), host.latest(gpu_key(index, GPU_BYTES))
    gauges = (
        gauge(GPU_LOAD, "load", "%"),
        memory._replace(text=f"{size(used)} {memory.text}" if used is not None else memory.text),
        gauge(GPU_POWER, "power, W", " W"),
        gauge(GPU_TEMPERATURE, "temperature, °C", "°C"),
    )
    return Device(f"GPU {index}", gauges)


def _job(host: Host) -> Device:
    cpu, memory, free = map(host.latest, (CPU, MEMORY_MB, DISK_FREE))
    gauges = (
        Gauge(_metric(host, CPU, "CPU, % of a core"), "" if cpu is None else f"{cpu:.0f}%"),
        Gauge(_metric(host, MEMORY_MB, "memory, MiB"), size(memory * 2**20) if memory else ""),
        Gauge(
            _metric(host, DISK_FREE, "free disk, GiB", 2**30), "" if free is None else size(free)
        ),
    )
    return Device("job", gauges)


def _metric(host: Host, key: str, label: str, unit: float = 0) -> Metric | None:
    if key not in host.samples:
        return None
    return Metric(key, label, _in_units(host.samples[key], unit) if unit else host.samples[key])


@lru_cache(maxsize=64)
def _in_units(samples: SeriesView, unit: float) -> SeriesView:
    series, (seconds, values) = Series(), samples.columns_from(0)
    series.extend(seconds, array("d", (value / unit for value in values)))
    return series.view()
