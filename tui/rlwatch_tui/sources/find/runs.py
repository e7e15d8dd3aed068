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
_MAX_DEPTH = 3
_MAX_FOLDERS = 2000


def find_runs(path: Path) -> list[Path]:
    """The path itself, then the folders and files under it that may be runs of their own."""
    files, folders = _listing(path)
    if not (files or folders):
        runs_in_file = runs_in(path)
        return runs_in_file if len(runs_in_file) > 1 else [path]
    if is_wandb_run(path) or _is_run(path, files, folders):
        return [path]
    if wandb_runs := wandb_attempts(path):
        return [attempts[0].parent for attempts in wandb_runs]
    runs = _history_files(path, files) or [path]
    runs += _runs_inside_files(path, files)
    runs += _runs_below(path, folders)
    return list(dict.fromkeys(runs))


def is_one_run(path: Path) -> bool:
    files, folders = _listing(path)
    return _is_run(path, files, folders)


def _runs_below(root: Path, top_folders: list[str]) -> list[Path]:
    """A breadth-first search, which does not go on into a folder that is a run."""
    runs = []
    wandb_runs = []
    queue = [(root / name, 1) for name in top_folders]
    seen = {os.path.realpath(root)}
    for folder, depth in queue:
        real = os.path.realpath(folder)
        if real in seen or len(seen) > _MAX_FOLDERS:
            continue
        seen.add(real)
        if _NOT_RUNS.fullmatch(folder.name) or is_attempt_folder(folder.name):
            continue
        if found := wandb_attempts(folder):
            wandb_runs += found
            continue
        files, folders = _listing(folder)
        # A log folder's own files belong to the folder above it.
        if not is_log_folder(folder.name):
            if _is_run(folder, files, folders):
                runs.append(folder)
                continue
            runs += _possible_runs(folder, files, folders)
        runs += _runs_inside_files(folder, files)
        if depth < _MAX_DEPTH:
            queue += [(folder / name, depth + 1) for name in folders]
    return runs + [_path_of_wandb_run(attempts, root) for attempts in wandb_runs]


def _possible_runs(folder: Path, files: list[str], folders: list[str]) -> list[Path]:
    """For a folder that has neither checkpoints nor files that only a trainer writes."""
    if not (files or folders or _can_list(folder)):
        # It may hold a dead run, so it is shown with its error.
        return [folder]
    if _may_hold_logs(folder, files):
        return _history_files(folder, files) or [folder]
    return []


def _may_hold_logs(folder: Path, files: list[str]) -> bool:
    """A folder of rollout dumps can hold thousands, so only the first and the last are opened."""
    logs = list(filter(may_be_log, files))
    if not logs:
        return False
    return any(not is_rollout_dump(folder / name) for name in {logs[0], logs[-1]})


def _path_of_wandb_run(attempts: list[Path], root: Path) -> Path:
    """A W&B run goes by the folder that it saves to, so that it is not listed twice."""
    if output := output_folder_of(attempts):
        real_output = Path(os.path.realpath(output))
        real_root = os.path.realpath(root)
        if real_output.is_relative_to(real_root):
            return root / real_output.relative_to(real_root)
    return attempts[0].parent


def _runs_inside_files(folder: Path, files: list[str]) -> list[Path]:
    """The runs in files that hold several, or that are not read as logs of their folder."""
    runs = []
    for name in files:
        inside = runs_in(folder / name)
        if len(inside) > 1 or not may_be_log(name):
            runs += inside
    return runs


def _history_files(folder: Path, files: list[str]) -> list[Path]:
    """The files that each hold a whole run's history, if the folder has several such."""
    histories = [folder / name for name in files if holds_a_whole_run(folder / name)]
    return histories if len(histories) > 1 else []


def _listing(folder: Path) -> tuple[list[str], list[str]]:
    """The names of a folder's files and of its folders. Empty if it cannot be listed."""
    try:
        _, folders, files = next(os.walk(folder))
    except StopIteration:
        return [], []
    # Links last, so that a run goes by its own name and not by `latest`.
    folders.sort(key=lambda name: (os.path.islink(folder / name), name))
    return sorted(files), folders


def _can_list(folder: Path) -> bool:
    try:
        os.listdir(folder)
    except OSError:
        return False
    return True


def _is_run(folder: Path, files: list[str], folders: list[str]) -> bool:
    if folders and has_saves(folder):
        return True
    if any(map(is_log_folder, folders)):
        files = files + [path.name for path in find_logs(folder, is_run=False).files]
    return any(map(is_trainer_file, files))
