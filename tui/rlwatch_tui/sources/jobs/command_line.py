"""What a process's command line says about it."""

import os
import re
from collections.abc import Iterator, Sequence

_PYTHON = re.compile(r"(?:python|pypy)[\d.]*t?")
_LAUNCHERS = re.compile(
    r"torchrun|torch\.distributed\.(?:run|launch)|accelerate(?:[-.]\S+)?|deepspeed(?:\.launcher\S*)?"
    r"|swift|megatron|llamafactory-cli|trl"
)
_NOTEBOOK = "a notebook kernel"
# They start or hold other people's work too, so ending one would end more than the job.
_HOSTS = {
    _NOTEBOOK: re.compile(r"ipykernel\S*|i?python_?kernel|jupyter\S*|ipython\d?|marimo"),
    "a Ray node": re.compile(r"ray|ray::.*|raylet|gcs_server|default_worker\.py|ray\.\S+"),
    "a sweep agent": re.compile(r"wandb|optuna|clearml-agent"),
}
_NEVER_JOBS = re.compile(
    r"rlwatch\S*|vllm\S*|sglang\S*|tensorboard|pip\d?|py\.?test|trackio|nvitop|multiprocessing\S*"
)
_TRAINING_WORDS = re.compile(
    r"(?i)train|grpo|(?<![a-z])(?:ppo|rloo|dapo|gspo|rl|rlhf)(?![a-z])|verl"
)
_OUTPUT_OPTION = re.compile(
    r"(?:--|[\w.+]*\.)?(?:out|output|(?:out|output|save|run|log|ckpt|checkpoint)[-_.]?(?:dir|path)"
    r"|default_local_dir|save_checkpoint_path|save)"
)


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


def may_train(command: Sequence[str]) -> bool:
    kind = host_kind(command)
    is_other = _NEVER_JOBS.fullmatch(program_of(command)) or "vllm-serve" in command
    return is_python(command) and not is_other and kind in (None, _NOTEBOOK)


def speaks_of_training(command: Sequence[str]) -> bool:
    # Folders say little: any script may lie under `training/`.
    words = (os.path.basename(word) for word in command[1:])
    return any(_TRAINING_WORDS.search(word[:200]) for word in words) or any(
        output_arguments(command)
    )


def host_kind(command: Sequence[str]) -> str | None:
    program = program_of(command)
    return next((kind for kind, pattern in _HOSTS.items() if pattern.fullmatch(program)), None)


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
    return (value for name, value in sorted(named, key=lambda pair: "log" in pair[0]))
