"""What a batch script starts. It is only read: nothing in it is run."""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from rlwatch_tui.sources.jobs.clues import date_of
from rlwatch_tui.sources.jobs.command_line import speaks_of_training
from rlwatch_tui.sources.slurm.commands import Record

# Stands for whatever could only be known by running the script.
UNKNOWN = "\0"
_MOST_BYTES = 256 * 1024
_MOST_DEPTH = 2
_SUBSTITUTION = re.compile(r"\$\((?:[^()]|\([^()]*\))*\)|`[^`]*`")
_LIST = re.compile(r"(?m)^\s*(\w+)=\(([^()]*)\)")
_ASSIGNMENT = re.compile(r"(?s)([A-Za-z_]\w*)=(.*)")
_VARIABLE = re.compile(
    r"\$(?:(\d|\w+)|\{(\w+)(?:\[([^\]]*)\])?(?::?[-=]([^{}]*))?\}|\{[^}]*\}|[@*])"
)
_SEPARATORS = ";&|()\n"
_PROGRAM = re.compile(
    r"(?:python|pypy)[\d.]*t?|torchrun|accelerate|deepspeed|swift|megatron|llamafactory-cli|trl|uv"
    r"|\S+\.py"
)
_NOT_TRAINING = re.compile(r"pip\d?|vllm-serve|venv")
_REPEATERS = ("xargs", "parallel", "--multirun", "--multi-prog")


class Launch(NamedTuple):
    command: tuple[str, ...]
    # The folder that it is started in.
    folder: Path
    # It stands in a loop, or is started for each of several arguments.
    is_repeated: bool


def script_on_disk(record: Record) -> str | None:
    """None if it was edited after the job was submitted, since it then describes the next job."""
    path = record.folder / record.command.partition(" ")[0]
    # Slurm gives whole seconds, and a loop can write and submit a script many times in one.
    return _read(path, until=record.submitted or 0) if record.command else None


def _read(path: Path, until: float) -> str | None:
    if os.path.isfile(path) and date_of(path) <= until:
        with suppress(OSError), path.open(errors="replace") as file:
            return file.read(_MOST_BYTES)
    return None


def launches(script: str, record: Record) -> list[Launch]:
    """The commands that may train a model."""
    variables = {
        # `sbatch` passes on the user's own, such as where the scratch space is.
        **{name: value for name, value in os.environ.items() if value.startswith("/")},
        **{str(index): word for index, word in enumerate(record.command.split())},
        **dict.fromkeys(("SLURM_JOB_ID", "SLURM_JOBID"), record.number),
        "SLURM_JOB_NAME": record.job.name,
        "SLURM_SUBMIT_DIR": str(record.folder),
        "PWD": str(record.folder),
        "USER": record.user,
    }
    if record.task:
        variables |= {"SLURM_ARRAY_JOB_ID": record.array_number, "SLURM_ARRAY_TASK_ID": record.task}
    reader = _Reader(variables, record.folder, (record.job.started or 0) + 1)
    return list(reader.read(script, depth=0, is_repeated=False))


class _Reader:
    def __init__(self, variables: dict[str, str], folder: Path, started: float) -> None:
        self._variables = variables
        self._lists: dict[str, list[str]] = {}
        self._folder = folder
        self._started = started

    def read(self, script: str, depth: int, is_repeated: bool) -> Iterator[Launch]:
        script = _SUBSTITUTION.sub(UNKNOWN, script.replace("\\\n", " "))
        self._lists |= {
            name: items.replace('"', "").split() for name, items in _LIST.findall(script)
        }
        loops = 0
        for written in _commands(script):
            loops += written.count("do") - written.count("done")
            words = self._take_assignments([self._expanded(word) for word in written])
            repeats = is_repeated or loops > 0 or any(word in _REPEATERS for word in words)
            if words[:1] == ["cd"] and len(words) == 2 and UNKNOWN not in words[1]:
                self._folder /= os.path.expanduser(words[1])
            elif command := _training_command(words):
                yield Launch(command, self._folder, repeats)
            elif depth < _MOST_DEPTH:
                for inner in self._inner_scripts(words):
                    yield from self.read(inner, depth + 1, repeats)

    def _inner_scripts(self, words: list[str]) -> Iterator[str]:
        """Those that a command hands to a shell: as a file, or as a word, as in `bash -c`."""
        for word in words if words[:1] != ["echo"] else ():
            if " " in word:
                yield word
            elif word.endswith(".sh") and UNKNOWN not in word:
                yield _read(self._folder / word, self._started) or ""

    def _take_assignments(self, words: list[str]) -> list[str]:
        """Returns the rest of the command."""
        for index, word in enumerate(words):
            if match := _ASSIGNMENT.fullmatch(word):
                self._variables[match[1]] = match[2]
            elif word not in ("export", "local", "readonly", "declare", "do", "then", "else"):
                return words[index:]
        return []

    def _expanded(self, word: str) -> str:
        return _VARIABLE.sub(self._value, word)

    def _value(self, match: re.Match[str]) -> str:
        bare, name, index, default = match.groups()
        if index is not None:
            index = self._variables.get(index.lstrip("$"), index)
            items = self._lists.get(name, [])
            return items[int(index)] if index.isdecimal() and int(index) < len(items) else UNKNOWN
        fallback = UNKNOWN if default is None else self._expanded(default)
        return self._variables.get(bare or name or "", fallback)


def _commands(script: str) -> Iterator[list[str]]:
    """It ends at the first quote that is never closed."""
    # The lexer would take a comment's newline with it, and `$#` for a comment.
    lexer = shlex.shlex(
        re.sub(r"(?m)(?:^|\s)#.*", "", script), posix=True, punctuation_chars=_SEPARATORS
    )
    lexer.whitespace = " \t\r"
    lexer.commenters = ""
    lexer.whitespace_split = True
    words: list[str] = []
    with suppress(ValueError):
        for word in lexer:
            if word.strip(_SEPARATORS) or not word:
                words.append(word)
            elif words:
                yield words
                words = []
    if words:
        yield words


def _training_command(words: list[str]) -> tuple[str, ...]:
    """From the program on, without the `srun` or the container that starts it."""
    names = [os.path.basename(word) for word in words]
    programs = (index for index, name in enumerate(names) if _PROGRAM.fullmatch(name))
    start = next((index for index in programs if " -" not in words[index]), None)
    if (
        start is None
        or names[0] in ("echo", "cp", "cat")
        or any(map(_NOT_TRAINING.fullmatch, names))
    ):
        return ()
    # A variable may hold several words.
    command = tuple(
        part for word in words[start:] for part in (word.split() if "--" in word else [word])
    )
    return command if speaks_of_training(("python", *command)) else ()
