"""Finding the runs under a folder."""

import os
import re
from functools import lru_cache
from pathlib import Path

from rlwatch_tui.sources.find.checkpoints import STATE_NAME, checkpoint_step
from rlwatch_tui.sources.find.logs import find_logs, is_attempt_folder, is_log_folder
from rlwatch_tui.sources.formats.registry import reader_for
from rlwatch_tui.sources.formats.state import StateSource
from rlwatch_tui.sources.problem import BadInputError

_TRAINERS_OWN = re.compile(rf".*tfevents.*|rlwatch\.jsonl|logging\.jsonl|{re.escape(STATE_NAME)}")
_LIKELY_LOG = re.compile(r".+\.(?:log|out|jsonl|csv)|.*(?:state|history).*\.json")
_NOT_RUNS = re.compile(r"\..*|.*venv|node_modules|site-packages|__pycache__|wandb|completions")
_MOST_DEPTH = 3
_MOST_FOLDERS = 2000


def find_runs(path: Path) -> list[Path]:
    """The path itself, then the folders and files under it that may be runs of their own."""
    names, folders = _listing(path)
    if not (names or folders) or _is_run(path, names, folders):
        return [path]
    states = [path / name for name in names if _is_history(path / name)]
    runs = states if len(states) > 1 else [path]
    queue = [(path / name, 1) for name in folders]
    seen = {os.path.realpath(path)}
    for folder, depth in queue:
        real = os.path.realpath(folder)
        if real in seen or len(seen) > _MOST_FOLDERS:
            continue
        seen.add(real)
        if _NOT_RUNS.fullmatch(folder.name) or is_attempt_folder(folder.name):
            continue
        names, folders = _listing(folder)
        # A log folder's own files belong to the folder above it.
        owned = is_log_folder(folder.name)
        is_run = not owned and _is_run(folder, names, folders)
        if is_run or (not owned and any(map(_LIKELY_LOG.fullmatch, names))):
            runs.append(folder)
        if not is_run and depth < _MOST_DEPTH:
            queue += [(folder / name, depth + 1) for name in folders]
    return runs


def _listing(folder: Path) -> tuple[list[str], list[str]]:
    try:
        _, folders, names = next(os.walk(folder))
    except StopIteration:
        return [], []
    # Links last, so that a run goes by its own name and not by `latest`.
    return sorted(names), sorted(folders, key=lambda name: (os.path.islink(folder / name), name))


def _is_run(folder: Path, names: list[str], folders: list[str]) -> bool:
    if any(checkpoint_step(name) is not None for name in folders):
        return True
    if any(map(is_log_folder, folders)):
        names = [*names, *(path.name for path in find_logs(folder, is_run=False).files)]
    return any(map(_TRAINERS_OWN.fullmatch, names))


def _is_history(path: Path) -> bool:
    try:
        return path.suffix in (".json", ".txt") and _opens_as_history(path, path.stat().st_mtime_ns)
    except (OSError, BadInputError):
        return False


@lru_cache(maxsize=1024)
def _opens_as_history(path: Path, _modified: int) -> bool:
    if reader_for(path) is not StateSource:
        return False
    with path.open("rb") as file:
        head = file.read(8192)
    return b'"log_history"' in head or (b'"step"' in head and head.lstrip().startswith(b"["))
