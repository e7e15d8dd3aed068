"""From samples of a machine to what the snapshot and the liveness checks hold of it."""

from rlwatch_tui.alerts.liveness.wording import Machine
from rlwatch_tui.sources.feed import Feed
from rlwatch_tui.sources.jobs.state import DISK_FREE, GPU_LOAD, Host, ProcessState, gpu_key, gpus_in

_RECENT_SAMPLES = 6


def recorded_host(feed: Feed) -> Host:
    """What a tracker recorded, for a run whose job we do not watch."""
    stores = [source.samples for source in feed.current if source.samples]
    if not stores:
        return Host()
    samples = {key: series.view() for key, series in stores[0].series.items()}
    return Host(samples, gpus_in(samples), is_recorded=True)


def machine_of(process: ProcessState | None, host: Host) -> Machine:
    if not (process and process.alive) or host.is_recorded:
        return Machine(process.pid if process and process.alive else None)
    keys = {index: gpu_key(index, GPU_LOAD) for index in host.gpus}
    loads = {
        index: host.samples[key].latest(_RECENT_SAMPLES).mean
        for index, key in keys.items()
        if host.latest(key) is not None
    }
    return Machine(process.pid, loads, host.latest(DISK_FREE), host.checkpoint_bytes)
