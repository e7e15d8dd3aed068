"""The GPUs' load through NVML, which opens no CUDA context and takes no GPU memory."""

from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any, NamedTuple

from rlwatch_tui.sources.jobs.status import (
    GPU_BYTES,
    GPU_LOAD,
    GPU_MEMORY,
    GPU_POWER,
    GPU_TEMPERATURE,
    gpu_key,
)
from rlwatch_tui.text.debug_log import debug


class GpuSample(NamedTuple):
    values: dict[str, float]
    # The GPUs on which the job's processes run; all, if the driver cannot tell.
    used: tuple[int, ...]
    lost: tuple[int, ...]


def open_driver() -> Any:
    """None on a machine with no NVIDIA driver."""
    try:
        import pynvml

        pynvml.nvmlInit()
    except Exception as error:
        debug("no GPUs: %r", error)
        return None
    return pynvml


def sample_gpus(nvml: Any, pids: Collection[int]) -> GpuSample:
    values: dict[str, float] = {}
    used, lost, count = [], [], nvml.nvmlDeviceGetCount()
    for index in range(count):
        try:
            device = nvml.nvmlDeviceGetHandleByIndex(index)
            values.update({gpu_key(index, name): v for name, v in _readings(nvml, device).items()})
        except nvml.NVMLError:
            lost.append(index)
            continue
        # With an older driver, this raises an error that is no NVMLError.
        with suppress(Exception):
            if any(each.pid in pids for each in nvml.nvmlDeviceGetComputeRunningProcesses(device)):
                used.append(index)
    return GpuSample(values, tuple(used or range(count)), tuple(lost))


def _readings(nvml: Any, device: Any) -> dict[str, float]:
    def memory() -> dict[str, float]:
        sizes = nvml.nvmlDeviceGetMemoryInfo(device)
        return {GPU_BYTES: sizes.used, GPU_MEMORY: 100 * sizes.used / max(sizes.total, 1)}

    questions: tuple[Callable[[], dict[str, float]], ...] = (
        lambda: {GPU_LOAD: nvml.nvmlDeviceGetUtilizationRates(device).gpu},
        memory,
        lambda: {GPU_POWER: nvml.nvmlDeviceGetPowerUsage(device) / 1000},
        lambda: {GPU_TEMPERATURE: nvml.nvmlDeviceGetTemperature(device, nvml.NVML_TEMPERATURE_GPU)},
    )
    readings: dict[str, float] = {}
    for ask in questions:
        try:
            readings.update(ask())
        except nvml.NVMLError as error:
            # Many a GPU or partition lacks some reading, which is no fault.
            if error.value == nvml.NVML_ERROR_GPU_IS_LOST:
                raise
    return readings
