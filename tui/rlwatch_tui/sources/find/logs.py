"""Finding the files of one run in its folder."""

import os
import re
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from rlwatch_tui.sources.find.rollouts import without_dumps
from rlwatch_tui.sources.formats.registry import is_trainer_file, may_be_log
from rlwatch_tui.sources.formats.state import STATE_NAME
from rlwatch_tui.sources.problem import Problem
from rlwatch_tui.text.patterns import pattern

_LOG_FOLDER = pattern(r"runs|logs?|tb|tb_logs|tensorboard(?:_logs?)?")
# transformers names an attempt's event folder after the time and the host.
_ATTEMPT_FOLDER = pattern(r"[A-Z][a-z]{2}\d\d_\d\d-\d\d-\d\d_.*")
# Schedulers name a job's output after its number: `slurm-7.out`, `train_81234.err`, `job.o123`.
_JOB_OUTPUT = pattern(r"slurm-([0-9_]+).*|.*?([0-9]{3,}(?:_[0-9]+)?)\.(?:out|err)|.+\.[oe]([0-9]+)")
_NUMBERED_SUFFIX = pattern(r"\.[oe]([0-9]+)")
_ERROR_SUFFIX = pattern(r"\.err|\.e[0-9]+")
_MAX_FILES = 100
_MAX_DEPTH = 3


class Found(NamedTuple):
    files: list[Path]
    # The folders that were searched, the run's own first.
    folders: list[Path]
    # The log folders that could not be listed, and a notice if some files were passed over.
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
        cause = f"read only the likeliest {_MAX_FILES} of its files; name a log to see it"
        found.problems.append(Problem(folder, cause, minor=True))
    return found


def same_job(first: Path, second: Path) -> bool:
    """Whether two files hold one job's output and errors, like Slurm's `job.out` and `job.err`."""
    return first != second and _job_of(first) == _job_of(second)


def _job_of(log: Path) -> Path:
    """The path without the part that tells a job's output from its errors."""
    numbered = _NUMBERED_SUFFIX.fullmatch(log.suffix)
    return log.with_suffix(f".{numbered[1]}" if numbered else "")


def job_files(log: Path) -> list[Path]:
    """A log, and the other files of its job."""
    try:
        files = _files_by_job(log.parent, os.stat(log.parent).st_mtime_ns)
    except OSError:
        return [log]
    return list(dict.fromkeys((log, *files.get(_job_of(log), ()))))


def job_number(log: Path) -> str | None:
    """The scheduler's number for the job whose output this is, if the file's name gives one."""
    match = _JOB_OUTPUT.fullmatch(log.name)
    return match[match.lastindex or 0] if match else None


def one_log_a_job(folder: Path) -> list[Path]:
    """The file that each job goes by: its output, rather than its errors."""
    found = Found([], [], [])
    _search(folder, found, is_run=False, depth=0)
    logs: dict[Path, Path] = {}
    for log in sorted(found.files, key=lambda path: bool(_ERROR_SUFFIX.fullmatch(path.suffix))):
        logs.setdefault(_job_of(log), log)
    return list(logs.values())


@lru_cache(maxsize=8)
def _files_by_job(folder: Path, _modified: int) -> dict[Path, list[Path]]:
    """Kept, since each of a folder's jobs asks. `_modified` is only part of the cache's key."""
    files: dict[Path, list[Path]] = {}
    for name in sorted(filter(may_be_log, os.listdir(folder))):
        if name != STATE_NAME:
            files.setdefault(_job_of(folder / name), []).append(folder / name)
    return files


def _search(folder: Path, found: Found, is_run: bool, depth: int) -> None:
    try:
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
    except OSError as error:
        if isinstance(error, PermissionError):
            found.problems.append(Problem.of(folder, error))
        return
    found.folders.append(folder)
    names = set(without_dumps(folder, [entry.name for entry in entries]))
    for entry in entries:
        try:
            if entry.is_dir():
                may_hold_logs = is_log_folder(entry.name) or (is_run and depth > 0)
                if may_hold_logs and depth < _MAX_DEPTH:
                    _search(folder / entry.name, found, is_run, depth + 1)
            elif entry.name in names and may_be_log(entry.name) and entry.name != STATE_NAME:
                found.files.append(folder / entry.name)
        except OSError:
            continue


def _likelihood(path: Path) -> tuple[bool, str]:
    name = path.name
    sounds_like_a_log = is_trainer_file(name) or bool(re.search(r"log|metric|\.out$", name))
    return sounds_like_a_log, name
