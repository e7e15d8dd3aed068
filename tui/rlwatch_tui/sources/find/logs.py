"""Finding the files of one run in its folder."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from rlwatch_tui.sources.formats.registry import is_trainer_file, may_be_log
from rlwatch_tui.sources.formats.state import STATE_NAME
from rlwatch_tui.sources.problem import Problem
from rlwatch_tui.text.patterns import pattern

_LOG_FOLDER = pattern(r"runs|logs?|tb|tb_logs|tensorboard(?:_logs?)?")
# transformers names an attempt's event folder after the time and the host.
_ATTEMPT_FOLDER = pattern(r"[A-Z][a-z]{2}\d\d_\d\d-\d\d-\d\d_.*")
_MAX_FILES = 100
_MAX_DEPTH = 3


class Found(NamedTuple):
    files: list[Path]
    # The folders that were searched, the run's own first.
    folders: list[Path]
    # The log folders that could not be listed.
    problems: list[Problem]


def is_attempt_folder(name: str) -> bool:
    return bool(_ATTEMPT_FOLDER.fullmatch(name))


def is_log_folder(name: str) -> bool:
    return bool(_LOG_FOLDER.fullmatch(name)) or is_attempt_folder(name)


def find_logs(folder: Path, is_run: bool) -> Found:
    """`is_run` says that the folder surely is one run, so `runs/NAME` is no run of its own."""
    found = Found([], [], [])
    _search(folder, found, is_run, depth=0)
    if len(found.files) > _MAX_FILES:
        found.files.sort(key=_likelihood, reverse=True)
        del found.files[_MAX_FILES:]
    return found


def same_job(first: Path, second: Path) -> bool:
    """Whether two files hold one job's output and errors, like Slurm's `job.out` and `job.err`."""
    return first != second and first.with_suffix("") == second.with_suffix("")


def job_files(log: Path) -> list[Path]:
    """A log, and the other files of its job."""
    others = find_logs(log.parent, is_run=False).files
    return [log, *(other for other in others if same_job(log, other))]


def one_log_a_job(folder: Path) -> list[Path]:
    """The file that each job goes by: its output, rather than its errors."""
    logs: list[Path] = []
    files = find_logs(folder, is_run=False).files
    for log in sorted(files, key=lambda path: path.suffix == ".err"):
        if not any(same_job(log, other) for other in logs):
            logs.append(log)
    return logs


def _search(folder: Path, found: Found, is_run: bool, depth: int) -> None:
    try:
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
    except OSError as error:
        if isinstance(error, PermissionError):
            found.problems.append(Problem.of(folder, error))
        return
    found.folders.append(folder)
    for entry in entries:
        try:
            if entry.is_dir():
                may_hold_logs = is_log_folder(entry.name) or (is_run and depth > 0)
                if may_hold_logs and depth < _MAX_DEPTH:
                    _search(folder / entry.name, found, is_run, depth + 1)
            elif may_be_log(entry.name) and entry.name != STATE_NAME:
                found.files.append(folder / entry.name)
        except OSError:
            continue


def _likelihood(path: Path) -> tuple[bool, str]:
    name = path.name
    sounds_like_a_log = is_trainer_file(name) or bool(re.search(r"log|metric|\.out$", name))
    return sounds_like_a_log, name
