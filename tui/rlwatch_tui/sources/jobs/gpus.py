"""The GPUs' load through NVML, which opens no CUDA context and takes no GPU memory."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from typing import Any, NamedTuple

from rlwatch_tui.sources.jobs.status import (
    GPU_BYTES,
    GPU_LOAD,
    GPU_MEMORY,
    GPU_POWER,
    GPU_TEMPERATURE,
    NO_DRIVER_ANSWER,
    gpu_key,
)
from rlwatch_tui.text.debug_log import debug
from rlwatch_tui.text.formatting import listing

# NVML's error codes, as in nvml.h. Older bindings have no name for some.
# These say that a GPU, a partition, a driver or a user lacks some reading, which is no fault.
_UNAVAILABLE = {
    2,  # INVALID_ARGUMENT
    3,  # NOT_SUPPORTED
    4,  # NO_PERMISSION
    6,  # NOT_FOUND
    13,  # FUNCTION_NOT_FOUND
    21,  # NO_DATA
    25,  # ARGUMENT_VERSION_MISMATCH
    26,  # DEPRECATED
}
_FAULTS = {
    8: "lacks power",  # INSUFFICIENT_POWER
    15: "does not answer",  # GPU_IS_LOST
    16: "needs a reset",  # RESET_REQUIRED
}
_OTHER_FAULT = "gives errors"


class GpuSample(NamedTuple):
    """`Host` explains the fields."""

    values: dict[str, float]
    gpus: tuple[int, ...] = ()
    job_gpus: tuple[int, ...] = ()
    partitioned_gpus: tuple[int, ...] = ()
    notice: str | None = None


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
    """`pids` are the job's processes."""
    try:
        count = nvml.nvmlDeviceGetCount()
    except nvml.NVMLError:
        return GpuSample({}, notice=NO_DRIVER_ANSWER)
    gpus = [_Gpu(nvml, index, pids) for index in range(count)]
    # The count includes GPUs that this user may not open, such as another Slurm job's.
    gpus = [gpu for gpu in gpus if gpu.is_open or gpu.fault]
    job_gpus = tuple(gpu.index for gpu in gpus if gpu.runs_the_job)
    if job_gpus:
        # A GPU with a fault may be the job's, and unable to say so.
        gpus = [gpu for gpu in gpus if gpu.runs_the_job or gpu.fault]
    values = {}
    for gpu in gpus:
        for reading, value in gpu.readings.items():
            values[gpu_key(gpu.index, reading)] = value
    return GpuSample(
        values,
        gpus=tuple(gpu.index for gpu in gpus),
        job_gpus=job_gpus,
        partitioned_gpus=tuple(gpu.index for gpu in gpus if gpu.is_partitioned),
        notice=_notice_of_faults(gpus),
    )


class _Gpu:
    """One GPU, as it is when this object is made."""

    def __init__(self, nvml: Any, index: int, pids: Collection[int]) -> None:
        self.index = index
        self.readings: dict[str, float] = {}
        self.fault: str | None = None
        self.runs_the_job = False
        # It is split into MIG instances.
        self.is_partitioned = False
        self._nvml = nvml
        handle = self._ask("nvmlDeviceGetHandleByIndex", index)
        self.is_open = handle is not None
        if self.is_open:
            self._read(handle, pids)

    def _read(self, handle: Any, pids: Collection[int]) -> None:
        mig_modes = self._ask("nvmlDeviceGetMigMode", handle)
        self.is_partitioned = bool(mig_modes and mig_modes[0])
        # Under MIG only an instance tells its memory and its processes without privileges.
        parts = self._instances(handle) if self.is_partitioned else [handle]
        job_parts = [part for part in parts if self._runs_any(part, pids)]
        self.runs_the_job = bool(job_parts)
        self._read_memory(job_parts or parts)
        if (rates := self._ask("nvmlDeviceGetUtilizationRates", handle)) is not None:
            self.readings[GPU_LOAD] = rates.gpu
        if (milliwatts := self._ask("nvmlDeviceGetPowerUsage", handle)) is not None:
            self.readings[GPU_POWER] = milliwatts / 1000
        if (degrees := self._temperature(handle)) is not None:
            self.readings[GPU_TEMPERATURE] = degrees

    def _instances(self, handle: Any) -> list[Any]:
        slots = range(self._ask("nvmlDeviceGetMaxMigDeviceCount", handle) or 0)
        found = (self._ask("nvmlDeviceGetMigDeviceHandleByIndex", handle, slot) for slot in slots)
        return [instance for instance in found if instance is not None]

    def _runs_any(self, handle: Any, pids: Collection[int]) -> bool:
        """False also where the driver cannot tell: a container may be given the host's PIDs."""
        # With an older driver, this raises an error that is no NVMLError.
        with suppress(Exception):
            processes = self._nvml.nvmlDeviceGetComputeRunningProcesses(handle)
            return any(process.pid in pids for process in processes)
        return False

    def _read_memory(self, parts: list[Any]) -> None:
        if self.is_partitioned:
            # The compute instances of one GPU instance share its memory.
            parts = list({self._ask("nvmlDeviceGetGpuInstanceId", p): p for p in parts}.values())
        sizes = [each for each in map(self._memory, parts) if each is not None]
        if sizes:
            used = sum(each.used for each in sizes)
            total = sum(each.total for each in sizes)
            self.readings[GPU_BYTES] = used
            self.readings[GPU_MEMORY] = 100 * used / max(total, 1)

    def _memory(self, handle: Any) -> Any:
        sizes = self._ask("nvmlDeviceGetMemoryInfo", handle, self._nvml.nvmlMemory_v2)
        if sizes is None:
            # An older driver has only the first version, which counts its own reserve as used.
            sizes = self._ask("nvmlDeviceGetMemoryInfo", handle)
        return sizes

    def _temperature(self, handle: Any) -> Any:
        sensor = self._nvml.NVML_TEMPERATURE_GPU
        degrees = self._ask("nvmlDeviceGetTemperatureV", handle, sensor)
        if degrees is None:
            # Older drivers and bindings have only this call, which is due to be removed.
            degrees = self._ask("nvmlDeviceGetTemperature", handle, sensor)
        return degrees

    def _ask(self, function: str, *arguments: object) -> Any:
        """None if there is no answer. An error that shows a fault of the GPU is noted."""
        if not hasattr(self._nvml, function):
            return None
        try:
            return getattr(self._nvml, function)(*arguments)
        except self._nvml.NVMLError as error:
            if error.value not in _UNAVAILABLE:
                self.fault = _FAULTS.get(error.value) or self.fault or _OTHER_FAULT
            return None


def _notice_of_faults(gpus: list[_Gpu]) -> str | None:
    indexes = defaultdict(list)
    for gpu in gpus:
        if gpu.fault:
            indexes[gpu.fault].append(str(gpu.index))
    clauses = []
    for fault, names in indexes.items():
        subject = f"GPU {names[0]}" if len(names) == 1 else f"each of GPUs {listing(names)}"
        clauses.append(f"{subject} {fault}")
    return "; ".join(clauses) or None
