"""What the `stall`, `crash` and `disk-space` alerts say."""

import math
import re
from collections.abc import Mapping
from typing import NamedTuple

from rlwatch_tui.alerts.advice import advise
from rlwatch_tui.alerts.alert import Traits, Wording
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.store.errors import VANISHED, Error
from rlwatch_tui.store.slurm import FAILURES, GONE
from rlwatch_tui.text.formatting import count, duration, listing, non_finite, plain, seconds, size
from rlwatch_tui.trainers.roles import Role

STALL_TRAITS = Traits(
    "Nothing has been logged for far longer than this run's own rhythm. The trainer has hung "
    "or been killed, and may still hold its GPUs.",
    "the log went silent",
    go_back=True,
)
CRASH_TRAITS = Traits(
    "The trainer has stopped early: its log ends with an error, or its process is gone.",
    "the trainer crashed",
    go_back=True,
)
DISK_TRAITS = Traits(
    "The disk under the checkpoints has less room than the last one took, so the next save will "
    "fail, and most likely end the run.",
    "the disk is nearly full",
)
_IDLE_PERCENT = 5
_USUAL_HANGS = "often in NCCL or waiting for vLLM"
_RESUME_BEFORE = "Delete the checkpoint that was being written, and resume from the one before."
_AFTER_TIME_LIMIT = (
    "Submit it again with a longer --time, and resume from the last whole checkpoint.",
    "Lower {save_interval}, so that less is lost at the limit.",
)
_AFTER_NODE_FAILURE = (
    "That is no fault of the run's: resume it, with --exclude for that node.",
    "With --requeue, Slurm starts it again by itself.",
)
_AFTER_SLURM = {
    **dict.fromkeys(("TIMEOUT", "DEADLINE"), _AFTER_TIME_LIMIT),
    **dict.fromkeys(("NODE_FAIL", "BOOT_FAIL"), _AFTER_NODE_FAILURE),
    "OUT_OF_MEMORY": (
        "The host's RAM ran out, not the GPU's: ask for more with --mem, or run fewer workers.",
    ),
    "PREEMPTED": ("Resume it. With --requeue, Slurm starts it again by itself.",),
    "FAILED": ("Read the end of its output, and see its exit code in scontrol show job or sacct.",),
    GONE: ("Read the end of its output, or ask sacct how it ended.",),
}
# What Slurm writes to the job's output in some of those states.
_SLURM_LINES = {
    "DUE TO TIME LIMIT": "TIMEOUT",
    "DUE TO NODE FAILURE": "NODE_FAIL",
    "DUE TO PREEMPTION": "PREEMPTED",
}
# Ray's, PyTorch's and Python's words for it.
_HOST_MEMORY = re.compile(
    r"low on memory|memory pressure|ray\.exceptions\.OutOfMemoryError|DefaultCPUAllocator"
    r"|^(?:[\w.]+\._?Array)?MemoryError|[Cc]annot allocate memory"
)
_AFTER_NAN = (
    "The weights are likely NaN: resume from an earlier checkpoint.",
    "Prefer {bf16} to fp16.",
    "Lower {learning_rate}.",
)


class Machine(NamedTuple):
    """What is known of the job's process and its machine."""

    pid: int | None = None
    # The recent load of each GPU that is known to be its own, in per cent.
    gpu_loads: Mapping[int, float] = {}
    free_bytes: float | None = None
    checkpoint_bytes: int | None = None

    @property
    def lacks_room(self) -> bool:
        """A trainer writes the next checkpoint before it deletes an old one."""
        return self.free_bytes is not None and self.free_bytes < (self.checkpoint_bytes or 0)


def stall_wording(
    step: int, silent_for: float, usual_gap: float | None, machine: Machine, is_readable: bool
) -> Wording:
    silence = duration(silent_for) if silent_for >= 60 else "under a minute"
    since = f"No data since step {step:,}, for" if step else "No first step after"
    usual = f"; data usually comes every {seconds(usual_gap)}" if usual_gap else ""
    if not is_readable:
        state = "Its log cannot be read, so the trainer may be stuck on the same file system."
        advice = ["See whether the file system answers here and on the training node (df, dmesg)."]
    elif machine.pid:
        state = f"Its process is still there{_gpu_evidence(machine.gpu_loads)}."
        advice = [
            f"py-spy dump --pid {machine.pid} shows where it hangs: {_USUAL_HANGS}.",
            "Read its last output.",
        ]
    else:
        state = "The trainer has likely hung or been killed."
        advice = [
            "See if it is alive (nvidia-smi, squeue); read its last output.",
            f"If it hangs, py-spy dump --pid PID shows where: {_USUAL_HANGS}.",
        ]
    message = f"{since} {silence}{usual}. {state}"
    return Wording(message, f"silent for {silence}", tuple(advice), wasted=0)


def _gpu_evidence(loads: Mapping[int, float]) -> str:
    idle = [str(index) for index, load in loads.items() if load < _IDLE_PERCENT]
    if not loads:
        return ""
    if len(idle) == len(loads):
        return ", and all its GPUs are idle: it waits for something else, like a reward function"
    if not idle:
        return ", and its GPUs are busy: in a very long generation, or spinning in NCCL"
    others = count(len(loads) - len(idle), "other")
    if len(idle) == 1:
        return f". GPU {idle[0]} is idle beside {others} at work: likely they wait for that rank"
    return f". GPUs {listing(idle)} are idle beside {others} at work: likely one rank holds up all"


def disk_wording(machine: Machine, past: Past) -> Wording:
    free = size(machine.free_bytes or 0)
    needed = size(machine.checkpoint_bytes or 0)
    return Wording(
        f"The next checkpoint will not fit: the last took {needed}, and {free} is free.",
        f"{free} free, {needed} needed",
        advise(past, "Free some space now.", "Keep fewer checkpoints with {checkpoints_kept}."),
        wasted=0,
    )


def crash_wording(step: int, error: Error, past: Past) -> Wording:
    brief, advice = _diagnosis(error)
    when = f"after step {step:,}" if step else "before its first step"
    message = f"The trainer crashed {when}: {brief}{_place_of(error)}."
    if error.server_error:
        log, cause = map(plain, error.server_error)
        message += f" The first error in {log}, beside its log, is: {cause.rstrip('.')}."
        advice = ("Mend the server's error first: the trainer only waited for it.",)
    gradient = past.at(step).raw(Role.GRAD_NORM, 1)
    if gradient and not math.isfinite(gradient.values[0]):
        value = non_finite(gradient.values[0])
        message += f" The gradient norm was {value} at step {gradient.steps[0]:,}."
        advice = _AFTER_NAN
    return Wording(message, brief, advise(past, *advice), wasted=0)


def _diagnosis(error: Error) -> tuple[str, tuple[str, ...]]:
    """The error in a few words, and what to do about it."""
    text = plain(error.text).rstrip(".:")
    advice: tuple[str, ...] = ("Read the end of the console log, fix the error, and resume.",)
    if error == VANISHED:
        advice = ("Likely it was killed: look in dmesg for the OOM killer, or ask the scheduler.",)
    elif state := _slurm_failure(text):
        text = FAILURES[state]
        advice = _AFTER_SLURM[state]
    elif re.search(r"oom.kill|Out Of Memory|SIGKILL|\bKilled", text):
        advice = ("Likely the host ran out of memory, not the GPU: ask the scheduler for more.",)
    elif _HOST_MEMORY.search(text):
        advice = (
            "The host's RAM ran out, not the GPU's: ask for more, or run fewer workers on a node.",
            "If it grew step by step, look for a leak in a reward function, a tool or a logger.",
        )
    elif re.search(r"out of memory|OutOfMemory", text, re.IGNORECASE):
        text = text.partition(". GPU")[0]
        advice = (
            "Lower {micro_batch} or {length_cap}.",
            "Leave more room: lower {sampler_memory}.",
        )
    elif error.while_saving and not error.is_full_disk:
        advice = ("It died while saving: check the disk and its quota.", _RESUME_BEFORE)
    elif error.is_full_disk:
        advice = (
            "The disk is full: free some space, or save somewhere else.",
            _RESUME_BEFORE,
            "Keep fewer checkpoints with {checkpoints_kept}.",
        )
    elif "collective operation timeout" in text:
        text = "an NCCL timeout"
        advice = (
            "Find the rank that stopped first; often it waits for vLLM or a reward function.",
        )
    elif "probability tensor" in text:
        advice = _AFTER_NAN
    return text, advice


def _slurm_failure(text: str) -> str | None:
    words = {**_SLURM_LINES, **{each: state for state, each in FAILURES.items()}}
    return next((state for each, state in words.items() if each in text), None)


def _place_of(error: Error) -> str:
    """An aside with the rank and the line of code, or nothing."""
    parts = []
    if error.rank is not None:
        parts.append(f"rank {error.rank}")
    if error.place:
        parts.append(plain(error.place))
    return f" ({', '.join(parts)})" if parts else ""
