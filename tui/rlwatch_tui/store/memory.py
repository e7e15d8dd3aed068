"""What was sampled of a job's memory, by step."""

from collections.abc import Mapping
from typing import NamedTuple

from rlwatch_tui.store.series import SeriesView
from rlwatch_tui.trainers.work import Gauge

SAMPLED_KEYS = {
    Gauge.HOST_MEMORY: "sampled/host_memory_gb",
    Gauge.GPU_MEMORY: "sampled/gpu_memory_gb",
}


class MemoryUse(NamedTuple):
    # Under the keys above. For GPUs it is the fullest one's.
    series: Mapping[str, SeriesView] = {}
    # How much more the job can take of the host's, and the size of a GPU, in GB.
    host_room: float | None = None
    gpu_size: float | None = None
