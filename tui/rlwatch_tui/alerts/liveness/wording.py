"""What the `stall` and `crash` alerts say."""

import math
import re

from rlwatch_tui.alerts.advice import advise
from rlwatch_tui.alerts.alert import Traits, Wording
from rlwatch_tui.alerts.past import Past
from rlwatch_tui.store.errors import Error
from rlwatch_tui.text import duration, non_finite, plain, seconds
from rlwatch_tui.trainers.roles import Role

STALL_TRAITS = Traits(
    "Nothing has been logged for far longer than this run's own rhythm. The trainer has hung "
    "or been killed, and may still hold its GPUs.",
    "the log went silent",
    go_back=True,
)
CRASH_TRAITS = Traits(
    "The console log ends with an error, and the trainer has stopped.",
    "the trainer crashed",
    go_back=True,
)
_RESUME_BEFORE = "Delete the checkpoint that was being written, and resume from the one before."
_AFTER_NAN = (
    "The weights are likely NaN: resume from an earlier checkpoint.",
    "Prefer {bf16} to fp16.",
    "Lower {learning_rate}.",
)


def stall_wording(step: int, silent_for: float, usual_gap: float | None, past: Past) -> Wording:
    silence = duration(silent_for) if silent_for >= 60 else "under a minute"
    usual = f"; data usually comes every {seconds(usual_gap)}" if usual_gap else ""
    since = f"No data since step {step:,}, for" if step else "No first step after"
    return Wording(
        f"{since} {silence}{usual}. The trainer has likely hung or been killed.",
        f"silent for {silence}",
        advise(
            past,
            "See if it is alive (nvidia-smi, squeue); read its last output.",
            "If it hangs, py-spy dump --pid PID shows where: often in NCCL or waiting for vLLM.",
        ),
        wasted=0,
    )


def crash_wording(step: int, error: Error, past: Past) -> Wording:
    text = plain(error.text).rstrip(".:")
    advice: tuple[str, ...] = ("Read the end of the console log, fix the error, and resume.",)
    if re.search(r"oom.kill|Out Of Memory|SIGKILL|\bKilled", text):
        advice = ("Likely the host ran out of memory, not the GPU: ask the scheduler for more.",)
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
    when = f"after step {step:,}" if step else "before its first step"
    rank = "" if error.rank is None else f"rank {error.rank}"
    where = ", ".join(filter(None, (rank, plain(error.place))))
    message = f"The trainer crashed {when}: {text}{f' ({where})' if where else ''}."
    gradient = past.at(step).raw(Role.GRAD_NORM, 1)
    if gradient and not math.isfinite(gradient.values[0]):
        word, advice = non_finite(gradient.values[0]), _AFTER_NAN
        message += f" The gradient norm was {word} at step {gradient.steps[0]:,}."
    return Wording(message, text, advise(past, *advice), wasted=0)
