"""From a job's open files, arguments and working folder to the places where it writes."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from rlwatch_tui.sources.find.checkpoints import find_checkpoints
from rlwatch_tui.sources.find.logs import is_log_folder
from rlwatch_tui.sources.find.runs import find_runs
from rlwatch_tui.sources.find.trackers import WANDB_SUFFIX, output_folder_of
from rlwatch_tui.sources.jobs.command_line import options_of, output_arguments

_RECIPE = re.compile(r"""(?m)^\s*"?output_dir"?\s*[:=]\s*["']?([^"'#\s,]+)""")
_RECIPE_BYTES = 64 * 1024
# ms-swift makes a folder like this inside the one that it is given.
_VERSION_FOLDER = re.compile(r"v\d+-\d{8}-\d{6}")
_MOST_DESCRIPTORS = 500


def descriptors(pid: int) -> dict[int, str]:
    """What each of a process's descriptors is open on. psutil leaves out pipes and terminals."""
    found = {}
    with suppress(OSError):
        for name in os.listdir(f"/proc/{pid}/fd")[:_MOST_DESCRIPTORS]:
            with suppress(OSError):
                found[int(name)] = os.readlink(f"/proc/{pid}/fd/{name}")
    return found


def is_written(pid: int, descriptor: int) -> bool:
    try:
        return bool(os.lstat(f"/proc/{pid}/fd/{descriptor}").st_mode & 0o200)
    except OSError:
        return False


def outputs_of(process: psutil.Process) -> list[str]:
    """The files and terminals that a process's output ends up in, also through `tee`."""
    opened, found = descriptors(process.pid), list[str]()
    for target in filter(None, map(opened.get, (1, 2))):
        found += _behind_pipe(process, target) if target.startswith("pipe:") else [target]
    return list(dict.fromkeys(found))


def _behind_pipe(process: psutil.Process, pipe: str) -> Iterator[str]:
    # The reader is a child of some shell above, as in `bash run.sh | tee log`.
    for shell in process.parents()[:3]:
        for reader in shell.children() if shell.uids().real == os.getuid() else ():
            opened = descriptors(reader.pid) if reader.uids().real == os.getuid() else {}
            if opened.get(0) == pipe:
                yield from (name for number, name in opened.items() if number not in (0, 2))


def named_folders(command: Sequence[str], cwd: Path, since: float) -> Iterator[Path]:
    """The output folders in a command line, or in a recipe that it names."""
    outputs = list(output_arguments(command))
    for word in (*command[1:], *(value for _, value in options_of(command))):
        if word.endswith((".yaml", ".yml", ".json", ".toml")) and os.path.isfile(cwd / word):
            with suppress(OSError), (cwd / word).open(errors="replace") as recipe:
                outputs += _RECIPE.findall(recipe.read(_RECIPE_BYTES))
    for output in outputs:
        with suppress(OSError, ValueError):
            folder = Path(os.path.realpath(cwd / output))
            versions = sorted(filter(_VERSION_FOLDER.fullmatch, os.listdir(folder)))
            fresh = [name for name in versions if (folder / name).stat().st_mtime >= since]
            if len(fresh) == 1 or not versions:
                yield folder / fresh[0] if fresh else folder


def folder_of(log: Path) -> Path:
    """The run's folder, from a file that only a trainer writes."""
    if log.suffix == WANDB_SUFFIX:
        return Path(os.path.realpath(output_folder_of([log]) or log.parent))
    inside = [folder for folder in log.parents[:3] if is_log_folder(folder.name)]
    # `runs/NAME` is a run's own folder, unless transformers named it after the time.
    return inside[-1].parent if inside and inside[0] == log.parent else log.parent


def saved_to_since(cwd: Path, since: float) -> Iterable[Path]:
    """The runs under a folder that have gained a checkpoint since some time."""
    for run in find_runs(cwd):
        with suppress(OSError):
            if any((each.saved_at or 0) >= since for each in find_checkpoints(run)):
                yield Path(os.path.realpath(run))
