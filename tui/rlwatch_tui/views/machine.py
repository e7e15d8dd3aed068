"""The job and its machine, in words and as series to chart."""

from array import array
from collections.abc import Callable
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
from rlwatch_tui.text.formatting import count, listing, plain, size

_MAX_COMMAND_LENGTH = 160


class Gauge(NamedTuple):
    # None if it was never sampled.
    metric: Metric | None
    # The latest value; empty if the last sample lacks it.
    text: str


class Device(NamedTuple):
    """One GPU, or the job itself."""

    name: str
    gauges: tuple[Gauge, ...]


def job_line(job: JobStatus) -> str:
    command = job.command
    if len(command) > _MAX_COMMAND_LENGTH:
        command = f"{command[:_MAX_COMMAND_LENGTH]}…"
    if job.slurm and not job.pid:
        where = f" on {job.slurm.nodes}" if job.slurm.nodes else ""
        return f"Slurm job {job.slurm.id}, {job.slurm.state_words}{where}: {command}"
    if job.alive:
        return f"PID {job.pid}: {command}"
    return f"PID {job.pid}, ended: {command}"


def waiting_for(run: Snapshot) -> tuple[str, ...]:
    """What was looked at, for a job that has shown no rows."""
    if run.job is None:
        return ()
    if not run.job.places:
        return (job_line(run.job),)
    return job_line(run.job), plain(f"Looked at {', '.join(run.job.places)}.")


def machine_summary(run: Snapshot) -> tuple[str, ...]:
    """Short facts for one line, the most important first."""
    if not (run.job and run.job.alive):
        return ()
    facts = []
    if run.host.notice:
        facts.append(run.host.notice)
    facts.append(run.job.label.lower())
    if run.slurm and run.slurm.nodes:
        facts.append(run.slurm.nodes)
    facts += _gpu_facts(run.host)
    for template, gauge in zip(("CPU {}", "RAM {}", "{} free"), _job(run.host).gauges, strict=True):
        if gauge.text:
            facts.append(template.format(gauge.text))
    return tuple(facts)


def _gpu_facts(host: Host) -> list[str]:
    facts = []
    if loads := _latest_of_each_gpu(host, GPU_LOAD):
        low = round(min(loads))
        high = round(max(loads))
        load = f"{low}–{high}" if high > low else low
        facts.append(f"{count(len(loads), 'GPU')} {load}%")
    if fullest := max(_latest_of_each_gpu(host, GPU_MEMORY), default=0):
        facts.append(f"{fullest:.0f}% full")
    if facts and not host.job_gpus:
        facts[0] = f"whole machine: {facts[0]}"
    return facts


def _latest_of_each_gpu(host: Host, reading: str) -> list[float]:
    values = (host.latest(gpu_key(index, reading)) for index in host.job_gpus or host.gpus)
    return [value for value in values if value is not None]


def gpu_caveats(host: Host) -> list[str]:
    """What the list of GPUs might be taken to say, and does not."""
    caveats = []
    if host.gpus and not host.job_gpus and not host.is_recorded:
        caveats.append("All the machine's GPUs are shown: the driver lists no process of this job.")
    if host.partitioned_gpus:
        names = listing([str(index) for index in host.partitioned_gpus])
        caveats.append(
            f"MIG on GPU {names}: it reports no load, and memory is that of its instances."
        )
    return caveats


def devices(host: Host) -> list[Device]:
    found = [_gpu(host, index) for index in host.gpus]
    job = _job(host)
    if found or any(gauge.metric for gauge in job.gauges):
        found.append(job)
    return found


def _gpu(host: Host, index: int) -> Device:
    name = f"GPU {index}"
    load = _share_gauge(host, gpu_key(index, GPU_LOAD), f"{name} load")
    memory = _share_gauge(host, gpu_key(index, GPU_MEMORY), f"{name} memory")
    used = host.latest(gpu_key(index, GPU_BYTES))
    if used is not None:
        memory = memory._replace(text=f"{size(used)} {memory.text}")
    power = _gauge(host, gpu_key(index, GPU_POWER), f"{name} power, W", "{:.0f} W".format)
    temperature = _gauge(
        host, gpu_key(index, GPU_TEMPERATURE), f"{name} temperature, °C", "{:.0f}°C".format
    )
    return Device(name, (load, memory, power, temperature))


def _job(host: Host) -> Device:
    cpu = _gauge(host, CPU, "CPU, % of a core", "{:.0f}%".format)
    memory = _gauge(host, MEMORY_MB, "memory, MiB", _memory_text)
    free = _gauge(host, DISK_FREE, "free disk, GiB", size, chart_unit=2**30)
    return Device("job", (cpu, memory, free))


def _memory_text(mebibytes: float) -> str:
    # It is 0 when none of the job's processes could be read.
    return size(mebibytes * 2**20) if mebibytes else ""


def _share_gauge(host: Host, key: str, label: str) -> Gauge:
    metric, text = _gauge(host, key, label, "{:.0f}%".format, chart_unit=100)
    return Gauge(metric and metric._replace(is_fraction=True), text)


def _gauge(
    host: Host, key: str, label: str, write: Callable[[float], str], chart_unit: float = 1
) -> Gauge:
    if key not in host.samples:
        return Gauge(None, "")
    metric = Metric(key, label, _in_units(host.samples[key], chart_unit))
    value = host.latest(key)
    return Gauge(metric, "" if value is None else write(value))


@lru_cache(maxsize=128)
def _in_units(samples: SeriesView, unit: float) -> SeriesView:
    if unit == 1:
        return samples
    seconds, values = samples.columns_from(0)
    series = Series()
    series.extend(seconds, array("d", (value / unit for value in values)))
    return series.view()
