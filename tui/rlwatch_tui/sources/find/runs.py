"""Finding the runs under a folder."""

import os
from pathlib import Path

from rlwatch_tui.sources.find.checkpoints import has_saves
from rlwatch_tui.sources.find.logs import find_logs, is_attempt_folder, is_log_folder
from rlwatch_tui.sources.find.trackers import is_wandb_run, output_folder_of, wandb_attempts
from rlwatch_tui.sources.formats.registry import (
    holds_a_whole_run,
    is_rollout_dump,
    is_trainer_file,
    may_be_log,
    runs_in,
)
from rlwatch_tui.text.patterns import pattern

_NOT_RUNS = pattern(r"\..*|.*venv|node_modules|site-packages|__pycache__|completions|lost\+found")
_MOST_DEPTH = 3
_MOST_FOLDERS = 2000


def find_runs(path: Path) -> list[Path]:
    """The path itself, then the folders and files under it that may be runs of their own."""
    names, folders = _listing(path)
    if not (names or folders):
        return parts if len(parts := runs_in(path)) > 1 else [path]
    if is_wandb_run(path) or _is_run(path, names, folders):
        return [path]
    if own := wandb_attempts(path):
        return [attempts[0].parent for attempts in own]
    tracked: list[list[Path]] = []
    runs = _histories(path, names) or [path]
    runs += _collected(path, names)
    queue = [(path / name, 1) for name in folders]
    seen = {os.path.realpath(path)}
    for folder, depth in queue:
        real = os.path.realpath(folder)
        if real in seen or len(seen) > _MOST_FOLDERS:
            continue
        seen.add(real)
        if _NOT_RUNS.fullmatch(folder.name) or is_attempt_folder(folder.name):
            continue
        if found := wandb_attempts(folder):
            tracked += found
            continue
        names, folders = _listing(folder)
        # A log folder's own files belong to the folder above it.
        owned = is_log_folder(folder.name)
        is_run = not owned and _is_run(folder, names, folders)
        # A folder that cannot be listed may hold a dead run, so it is shown with its error.
        if is_run or not (owned or names or folders or _can_list(folder)):
            runs.append(folder)
        elif not owned and _may_hold_logs(folder, names):
            runs += _histories(folder, names) or [folder]
        if not is_run:
            runs += _collected(folder, names)
            queue += [(folder / name, depth + 1) for name in folders if depth < _MOST_DEPTH]
    return list(dict.fromkeys((*runs, *(_shown_as(attempts, path) for attempts in tracked))))


def _may_hold_logs(folder: Path, names: list[str]) -> bool:
    logs = list(filter(may_be_log, names))
    return any(not is_rollout_dump(folder / name) for name in {*logs[:1], *logs[-1:]})


def is_one_run(path: Path) -> bool:
    return _is_run(path, *_listing(path))


def _shown_as(attempts: list[Path], root: Path) -> Path:
    """A W&B run goes by the folder that it saves to, so that it is not listed twice."""
    output, top = output_folder_of(attempts), os.path.realpath(root)
    if output and (real := Path(os.path.realpath(output))).is_relative_to(top):
        return root / real.relative_to(top)
    return attempts[0].parent


def _collected(folder: Path, names: list[str]) -> list[Path]:
    """The runs in files that hold several, or that are not read as logs of their folder."""
    found = ((name, runs_in(folder / name)) for name in names)
    return [run for name, runs in found if len(runs) > 1 or not may_be_log(name) for run in runs]


def _histories(folder: Path, names: list[str]) -> list[Path]:
    """The files that are runs of their own, if the folder is a collection of such."""
    found = [folder / name for name in names if holds_a_whole_run(folder / name)]
    return found if len(found) > 1 else []


def _listing(folder: Path) -> tuple[list[str], list[str]]:
    try:
        _, folders, names = next(os.walk(folder))
    except StopIteration:
        return [], []
    # Links last, so that a run goes by its own name and not by `latest`.
    return sorted(names), sorted(folders, key=lambda name: (os.path.islink(folder / name), name))


def _can_list(folder: Path) -> bool:
    try:
        os.listdir(folder)
    except OSError:
        return False
    return True


def _is_run(folder: Path, names: list[str], folders: list[str]) -> bool:
    if folders and has_saves(folder):
        return True
    if any(map(is_log_folder, folders)):
        names = [*names, *(path.name for path in find_logs(folder, is_run=False).files)]
    return any(map(is_trainer_file, names))
