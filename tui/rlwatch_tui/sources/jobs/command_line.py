"""What a process's command line says about it."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence

from rlwatch_tui.text.formatting import plain
from rlwatch_tui.text.secrets import masked

_PYTHON = re.compile(r"(?:python|pypy)[\d.]*t?")
_LAUNCHERS = re.compile(
    r"torchrun|torch\.distributed\.(?:run|launch)|accelerate(?:[-.]\S+)?|deepspeed(?:\.launcher\S*)?"
    r"|swift|megatron|llamafactory-cli|trl|\S+::Launcher"
)
# These start a command once for each rank, but also for each run of a sweep.
_TASK_LAUNCHERS = re.compile(
    r"slurmstepd:?.*|srun|mpirun|mpiexec\S*|orte\w*|prte\w*|hydra_pmi_proxy"
)
_SHELLS = re.compile(r"-?(?:ba|da|z|k)?sh|uv")
_NOTEBOOK = "a notebook kernel"
_RAY = "a Ray node"
# They start or hold other people's work too, so ending one would end more than the job.
_HOSTS = {
    _NOTEBOOK: re.compile(r"ipykernel\S*|i?python_?kernel|jupyter\S*|ipython\d?|marimo"),
    _RAY: re.compile(r"ray|ray::.*|raylet|gcs_server|default_worker\.py|ray[.-]\S+"),
    "a sweep agent": re.compile(r"wandb|optuna|clearml-agent"),
}
# Ray's dashboard, its agents and its monitors are scripts inside its package.
_SCRIPT_OF_RAY = re.compile(r"-packages/ray/\S+\.py$")
_NEVER_JOBS = re.compile(
    r"(?i)rlwatch\S*|vllm.*|sglang.*|tensorboard|pip\d?|py\.?test|trackio|nvitop|multiprocessing\S*"
)
_HELPERS = re.compile(r"wandb-(?:core|service).*|ray::.*")
_RANK_OPTION = re.compile(r"--local[-_]rank=\d+")
_TRAINING_WORDS = re.compile(
    r"(?i)train|grpo|(?<![a-z])(?:ppo|rloo|dapo|gspo|rl|rlhf)(?![a-z])|verl"
)
_OUTPUT_OPTION = re.compile(
    r"(?:--|[\w.+]*\.)?(?:out|output|(?:out|output|save|run|log|ckpt|checkpoint)[-_.]?(?:dir|path)"
    r"|default_local_dir|save_checkpoint_path|save)"
)
# Trainers save to these, but evaluations and uploads read from them.
_INPUT_OPTION = re.compile(r"(?:--|[\w.+]*\.)?(?:run|ckpt|checkpoint)[-_.]?(?:dir|path)")


def program_of(command: Sequence[str]) -> str:
    """The script or module that Python runs; for any other process, its own name."""
    first, *rest = command or [""]
    if not is_python(command):
        return os.path.basename(first)
    words = iter(rest)
    for word in words:
        if word == "-c":
            return "multiprocessing" if "multiprocessing" in next(words, "") else "python"
        if word in ("-X", "-W"):
            next(words, None)
        elif not word.startswith("-"):
            return os.path.basename(word)
    return "python"


def is_python(command: Sequence[str]) -> bool:
    return bool(command and _PYTHON.fullmatch(os.path.basename(command[0])))


def is_launcher(command: Sequence[str]) -> bool:
    return is_python(command) and bool(_LAUNCHERS.fullmatch(program_of(command)))


def is_task_launcher(command: Sequence[str]) -> bool:
    return bool(_TASK_LAUNCHERS.fullmatch(program_of(command)))


def is_shell(command: Sequence[str]) -> bool:
    return bool(_SHELLS.fullmatch(program_of(command)))


def is_worker(command: Sequence[str]) -> bool:
    """Whether multiprocessing started it afresh, to run a function of its parent's."""
    is_tracker = any("resource_tracker" in word for word in command)
    return program_of(command) == "multiprocessing" and not is_tracker


def is_helper(command: Sequence[str]) -> bool:
    """Whether it writes logs for the script above it, as W&B's service and Ray's workers do."""
    return bool(_HELPERS.fullmatch(program_of(command)))


def is_same_program(first: Sequence[str], second: Sequence[str]) -> bool:
    """Whether the two could be ranks of one job."""
    if is_worker(first) and is_worker(second):
        return True
    without_rank = [[w for w in each if not _RANK_OPTION.fullmatch(w)] for each in (first, second)]
    return without_rank[0] == without_rank[1]


def may_train(command: Sequence[str]) -> bool:
    is_other = _NEVER_JOBS.fullmatch(program_of(command)) or "vllm-serve" in command
    return is_python(command) and not is_other and host_kind(command) in (None, _NOTEBOOK)


def speaks_of_training(command: Sequence[str]) -> bool:
    return _has_training_words(command) or any(output_arguments(command))


def _has_training_words(command: Sequence[str]) -> bool:
    # Folders say little: any script may lie under `training/`, or read a run called `grpo`.
    folders = {value for name, value in options_of(command) if _OUTPUT_OPTION.fullmatch(name)}
    words = (word for word in command[1:] if word.rpartition("=")[2] not in folders)
    return any(_TRAINING_WORDS.search(os.path.basename(word)[:200]) for word in words)


def host_kind(command: Sequence[str]) -> str | None:
    if any(map(_SCRIPT_OF_RAY.search, command[:3])):
        return _RAY
    program = program_of(command)
    return next((kind for kind, pattern in _HOSTS.items() if pattern.fullmatch(program)), None)


def shown_command(command: Sequence[str]) -> str:
    return plain(masked(shlex.join(command)))


def script_of_shell(command: Sequence[str]) -> str | None:
    """The name of the script that a shell runs, if it runs one."""
    if not is_shell(command) or "-c" in command:
        return None
    return next((os.path.basename(word) for word in command[1:] if word.endswith("sh")), None)


def script_of(command: Sequence[str]) -> str:
    """What to call a job: the script that its launcher runs."""
    scripts = (os.path.basename(word) for word in command[1:] if word.endswith(".py"))
    return next(scripts, program_of(command))


def options_of(command: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each `--name value`, `--name=value` and `name=value`."""
    for word, after in zip(command, (*command[1:], ""), strict=True):
        name, has_value, value = word.partition("=")
        if has_value or (word.startswith("--") and not after.startswith("--")):
            yield name, value if has_value else after


def output_arguments(command: Sequence[str]) -> Iterator[str]:
    """The folders that it is told to write to, the one for checkpoints first."""
    named = [pair for pair in options_of(command) if _OUTPUT_OPTION.fullmatch(pair[0]) and pair[1]]
    if not _has_training_words(command):
        named = [pair for pair in named if not _INPUT_OPTION.fullmatch(pair[0])]
    return (value for name, value in sorted(named, key=lambda pair: "log" in pair[0]))
