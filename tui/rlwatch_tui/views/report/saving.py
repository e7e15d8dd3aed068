"""Writes the page to a file, without harm to any other."""

import errno
import itertools
import os
import re
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.sources.find.checkpoints import run_folder_of
from rlwatch_tui.text.secrets import masked
from rlwatch_tui.views.report.page import DOCTYPE

_MAX_NAME_LENGTH = 60


def save_as(path: Path, page: str) -> None:
    """Replaces only a page: `--html run/train.log`, with FILE forgotten, must not cost the log."""
    if path.is_file() and path.suffix.lower() not in (".html", ".htm"):
        with path.open("rb") as file:
            if file.read(len(DOCTYPE)).lower() not in (b"", DOCTYPE.encode()):
                cause = "it exists and is not a web page; give --html a file of its own"
                raise FileExistsError(errno.EEXIST, cause, str(path))
    path.write_text(page, "utf-8")


def save_new(page: str, runs: Sequence[Snapshot], watched: Iterable[Snapshot]) -> Path:
    """In the first of the current, home and temporary folders that is outside every run."""
    name = f"{runs[0].name}-{runs[0].step or 0}" if len(runs) == 1 else f"{len(runs)}-runs"
    stem = "rlwatch-" + re.sub(r"[^A-Za-z0-9.]+", "-", masked(name))[-_MAX_NAME_LENGTH:].strip("-.")
    run_folders = [_folder_of(run) for run in watched]
    failure: OSError = PermissionError(errno.EACCES, "every folder to write to is a run's own")
    for find in (os.getcwd, lambda: os.path.expanduser("~"), tempfile.gettempdir):
        try:
            folder = Path(os.path.realpath(find()))
            if not any(map(folder.is_relative_to, run_folders)):
                return _create(folder, stem, page)
        except OSError as error:
            failure = error
    raise failure


def _folder_of(run: Snapshot) -> Path:
    path = Path(os.path.realpath(run_folder_of(run.path)))
    return next(each for each in (path, *path.parents) if os.path.isdir(each))


def _create(folder: Path, stem: str, page: str) -> Path:
    for attempt in itertools.count(1):
        name = stem if attempt == 1 else f"{stem}-{attempt}"
        path = folder / f"{name}.html"
        with suppress(FileExistsError), path.open("x", encoding="utf-8") as file:
            file.write(page)
            break
    return path
