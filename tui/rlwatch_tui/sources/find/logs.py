"""Finding the files of one run in its folder."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from rlwatch_tui.sources.find.checkpoints import STATE_NAME

# Files worth a look at their content. Weights and data sets are not.
_LOG_NAME = re.compile(
    r".*tfevents.*|[^.]+|.+\.(?:log(?:\.\d+)?|out|err|txt|jsonl?|ndjson|[ct]sv|[oe]\d+)",
    re.IGNORECASE,
)
_NEVER_LOGS = re.compile(
    rf"\..*|{re.escape(STATE_NAME)}|completions\.jsonl|merges\.txt"
    r"|(?:.*_)?(?:config|tokenizer|vocab|tokens|tokens_map|args|results|index)\.(?:json|txt)"
)
_LOG_FOLDER = re.compile(r"runs|logs?|tb|tb_logs|tensorboard(?:_logs?)?")
# transformers names an attempt's event folder after the time and the host.
_ATTEMPT_FOLDER = re.compile(r"[A-Z][a-z]{2}\d\d_\d\d-\d\d-\d\d_.*")
_MOST_FILES = 100
_MOST_DEPTH = 3


class Found(NamedTuple):
    files: list[Path]
    folders: list[Path]


def is_attempt_folder(name: str) -> bool:
    return bool(_ATTEMPT_FOLDER.fullmatch(name))


def is_log_folder(name: str) -> bool:
    return bool(_LOG_FOLDER.fullmatch(name)) or is_attempt_folder(name)


def find_logs(folder: Path, is_run: bool) -> Found:
    """`is_run` says that the folder surely is one run, so `runs/NAME` is no run of its own."""
    found = Found([], [])
    _search(folder, found, is_run, depth=0)
    if len(found.files) > _MOST_FILES:
        found.files.sort(key=_likelihood, reverse=True)
        del found.files[_MOST_FILES:]
    return found


def job_files(log: Path) -> list[Path]:
    """Slurm's `job.err` goes with its `job.out`."""
    return [log, log.with_suffix(".err")] if log.suffix == ".out" else [log]


def one_log_a_job(folder: Path) -> list[Path]:
    logs = find_logs(folder, is_run=False).files
    second = {file for log in logs for file in job_files(log)[1:]}
    return [log for log in logs if log not in second]


def _search(folder: Path, found: Found, is_run: bool, depth: int) -> None:
    try:
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
    except OSError:
        return
    found.folders.append(folder)
    for entry in entries:
        try:
            if entry.is_dir():
                if depth < _MOST_DEPTH and (is_log_folder(entry.name) or (depth and is_run)):
                    _search(folder / entry.name, found, is_run, depth + 1)
            elif _LOG_NAME.fullmatch(entry.name) and not _NEVER_LOGS.fullmatch(entry.name):
                found.files.append(folder / entry.name)
        except OSError:
            continue


def _likelihood(path: Path) -> tuple[bool, str]:
    return bool(re.search(r"tfevents|log|metric|rlwatch|\.out$", path.name)), path.name
