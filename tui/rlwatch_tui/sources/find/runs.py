"""Finding the runs under a folder."""

import os
from itertools import islice
from pathlib import Path

from rlwatch_tui.sources.find.checkpoints import KEPT_FOLDER, has_saves
from rlwatch_tui.sources.find.logs import find_logs, is_attempt_folder, is_log_folder, one_log_a_job
from rlwatch_tui.sources.find.rollouts import (
    holds_rollouts,
    is_rollout_folder,
    is_step_folder,
    without_dumps,
)
from rlwatch_tui.sources.find.trackers import (
    WANDB_FOLDERS,
    inbox_writers,
    is_wandb_run,
    output_folder_of,
)
from rlwatch_tui.sources.find.wandb_folder import (
    MOST_WANDB_RUNS,
    Attempts,
    by_fresh_start,
    wandb_folder,
)
from rlwatch_tui.sources.formats.registry import (
    holds_a_whole_run,
    is_trainer_file,
    may_be_log,
    may_hold_runs,
    runs_in,
)
from rlwatch_tui.sources.formats.trackio_inbox import is_writer_folder
from rlwatch_tui.text.patterns import pattern

_NOT_RUNS = pattern(r"\..*|.*venv|node_modules|site-packages|__pycache__|completions|lost\+found")
_MAX_DEPTH = 3
_MAX_FOLDERS = 2000
# So many of the folders that are too deep are looked at, only to say that a run is left out.
_MAX_DEEP_FOLDERS = 200


class RunSearch:
    """One search under a path."""

    def __init__(self, root: Path) -> None:
        self._root = root
        # The root itself, then the folders and files under it that may be runs of their own.
        self.runs: list[Path] = []
        # Those of them that are one of a folder's several logs, and may be no log at all.
        self.parts: set[Path] = set()
        # The limits that ended the search early.
        self.limits: list[str] = []
        self._wandb_runs: list[Attempts] = []
        self._search()
        self.runs = list(dict.fromkeys(self.runs))

    def _search(self) -> None:
        root = self._root
        if is_wandb_run(root) or is_writer_folder(root):
            self.runs.append(root)
            return
        files, folders = _listing(root)
        if not (files or folders):
            runs_in_file = runs_in(root)
            self.runs += runs_in_file if len(runs_in_file) > 1 else [root]
        elif _is_run(root, files, folders):
            self.runs.append(root)
        elif wandb_runs := self._runs_in_wandb(root):
            self.runs += [attempts[0].parent for attempts in wandb_runs]
        elif writers := inbox_writers(root):
            self.runs += writers
        else:
            self._add_folder(root, files)
            self.runs += _runs_inside_files(root, files)
            self._search_below(folders)
            self._add_wandb_runs()

    def _search_below(self, top_folders: list[str]) -> None:
        """A breadth-first search, which does not go on into a folder that is a run."""
        queue = [(self._root / name, 1) for name in top_folders]
        seen = {os.path.realpath(self._root)}
        too_deep: list[Path] = []
        for folder, depth in queue:
            real = os.path.realpath(folder)
            if real in seen or not _may_hold_runs(folder.name):
                continue
            if len(seen) > _MAX_FOLDERS:
                self.limits.append(f"searched only its first {_MAX_FOLDERS:,} folders for runs")
                return
            seen.add(real)
            inside = self._visit(folder)
            if depth < _MAX_DEPTH:
                queue += [(folder / name, depth + 1) for name in inside]
            else:
                too_deep += [folder / name for name in inside if _may_hold_runs(name)]
        if run := _first_run_under(too_deep):
            place = run.relative_to(self._root)
            self.limits.append(f"left out {place}, which is over {_MAX_DEPTH} folders deep")

    def _visit(self, folder: Path) -> list[str]:
        """Add a folder's runs. Returns the folders in it that are still to be searched."""
        if wandb_runs := self._runs_in_wandb(folder):
            self._wandb_runs += wandb_runs
            return []
        if is_writer_folder(folder) or is_step_folder(folder):
            return []
        self.runs += inbox_writers(folder)
        files, folders = _listing(folder)
        # A log folder's own files belong to the folder above it.
        if not is_log_folder(folder.name):
            # One that cannot be listed may hold a dead run, so it is shown with its error.
            if _is_run(folder, files, folders) or not (files or folders or _can_list(folder)):
                self.runs.append(folder)
                return []
            if _may_hold_logs(folder, files) or any(map(is_log_folder, folders)):
                self._add_folder(folder, files)
            elif _is_run_of_rollouts(folder):
                self.runs.append(folder)
                return []
        self.runs += _runs_inside_files(folder, files)
        return folders

    def _add_folder(self, folder: Path, files: list[str]) -> None:
        """A folder with several files that each hold a whole history has a run for each log."""
        histories = [folder / name for name in files if holds_a_whole_run(folder / name)]
        if len(histories) < 2:
            self.runs.append(folder)
            return
        stems = {history.with_suffix("") for history in histories}
        others = [log for log in one_log_a_job(folder) if log.with_suffix("") not in stems]
        self.runs += [log for log in (*histories, *others) if len(runs_in(log)) < 2]
        self.parts.update(others)

    def _runs_in_wandb(self, folder: Path) -> list[Attempts]:
        wandb = wandb_folder(folder)
        if wandb.has_more_runs:
            self.limits.append(f"shows only the newest {MOST_WANDB_RUNS} runs of {folder.name}")
        return wandb.runs

    def _add_wandb_runs(self) -> None:
        """A W&B run goes by the folder that it saves to, so that it is not listed twice.

        A folder stands for only the latest run that began afresh in it.
        """
        by_folder: dict[Path, list[Attempts]] = {}
        for attempts in self._wandb_runs:
            by_folder.setdefault(self._folder_of(attempts), []).append(attempts)
        listed = set(self.runs)
        for folder, runs in by_folder.items():
            *earlier, latest = by_fresh_start(runs)
            self.runs += [attempts[0].parent for group in earlier for attempts in group]
            if earlier and len(latest) == 1 and folder not in listed:
                self.runs.append(latest[0][0].parent)
            else:
                self.runs.append(folder)

    def _folder_of(self, attempts: Attempts) -> Path:
        if output := output_folder_of(attempts):
            real_output = Path(os.path.realpath(output))
            real_root = os.path.realpath(self._root)
            if real_output.is_relative_to(real_root):
                return self._root / real_output.relative_to(real_root)
        return attempts[0].parent


def find_runs(path: Path) -> list[Path]:
    return RunSearch(path).runs


def is_one_run(path: Path) -> bool:
    files, folders = _listing(path)
    return _is_run(path, files, folders)


def _first_run_under(top_folders: list[Path]) -> Path | None:
    queue = top_folders.copy()
    for folder in islice(queue, _MAX_DEEP_FOLDERS):
        if os.path.islink(folder):
            continue
        files, folders = _listing(folder)
        if _is_run(folder, files, folders):
            return folder
        queue += [folder / name for name in folders if _may_hold_runs(name)]
    return None


def _may_hold_runs(name: str) -> bool:
    if name == KEPT_FOLDER:
        return False
    return name in WANDB_FOLDERS or not (_NOT_RUNS.fullmatch(name) or is_attempt_folder(name))


def _may_hold_logs(folder: Path, files: list[str]) -> bool:
    return bool(without_dumps(folder, list(filter(may_be_log, files))))


def _is_run_of_rollouts(folder: Path) -> bool:
    """Whether it holds rollouts that are not those of the folder above it."""
    if is_rollout_folder(folder.name) or not holds_rollouts(folder):
        return False
    files_above, _ = _listing(folder.parent)
    return not _may_hold_logs(folder.parent, files_above)


def _runs_inside_files(folder: Path, files: list[str]) -> list[Path]:
    """The runs in files that hold several, or that are not read as logs of their folder."""
    runs = []
    for name in without_dumps(folder, list(filter(may_hold_runs, files))):
        inside = runs_in(folder / name)
        if len(inside) > 1 or not may_be_log(name):
            runs += inside
    return runs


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
