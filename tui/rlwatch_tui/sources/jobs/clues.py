"""From a job's open files, arguments and working folder to the places where it writes."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from rlwatch_tui.sources.find.checkpoints import find_checkpoints
from rlwatch_tui.sources.find.logs import is_log_folder
from rlwatch_tui.sources.find.runs import find_runs
from rlwatch_tui.sources.find.trackers import WANDB_SUFFIX, output_folder_of
from rlwatch_tui.sources.jobs.command_line import options_of, output_arguments

_RECIPE = re.compile(r"""(?m)^\s*"?output_dir"?\s*[:=]\s*["']?([^"'#\s,]+)""")
_RECIPE_BYTES = 64 * 1024
# ms-swift makes a folder like this inside the one that it is given.
_VERSION_FOLDER = re.compile(r"v\d+-\d{8}-\d{6}")
# A process's start and a file's date are each rounded to about a hundredth of a second.
_ROUNDING_SECONDS = 0.05


def date_of(path: Path) -> float:
    """0 for a file that is gone."""
    try:
        return os.stat(path).st_mtime
    except OSError:
        return 0.0


def named_folders(command: Sequence[str], cwd: Path, started: float) -> Iterator[Path]:
    for output in outputs_of(command, cwd, started):
        yield from folder_named(cwd / output, started)


def outputs_of(command: Sequence[str], cwd: Path, started: float) -> list[str]:
    """The output folders in a command line, or in a recipe that it names."""
    outputs = list(output_arguments(command))
    for word in (*command[1:], *(value for _, value in options_of(command))):
        if word.endswith((".yaml", ".yml", ".json", ".toml")):
            outputs += _outputs_in_recipe(cwd / word, started)
    return outputs


def folder_named(path: Path, started: float) -> Iterator[Path]:
    """The folder that a job which was given this path writes to, if it exists."""
    with suppress(OSError, ValueError):
        folder = Path(os.path.realpath(path))
        versions = sorted(filter(_VERSION_FOLDER.fullmatch, os.listdir(folder)))
        fresh = [name for name in versions if date_of(folder / name) >= started]
        if not versions:
            yield folder
        elif len(fresh) == 1:
            yield folder / fresh[0]


def _outputs_in_recipe(path: Path, started: float) -> list[str]:
    """None if it was edited after the job began, since it then describes the next job."""
    if os.path.isfile(path) and date_of(path) <= started + _ROUNDING_SECONDS:
        with suppress(OSError), path.open(errors="replace") as recipe:
            return _RECIPE.findall(recipe.read(_RECIPE_BYTES))
    return []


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
