"""A run's checkpoint folders, in the layout of any trainer."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from rlwatch_tui.sources.formats.state import STATE_NAME
from rlwatch_tui.trainers import TRAINERS

_LAYOUTS = tuple(dict.fromkeys(layout for each in TRAINERS for layout in each.checkpoints))
_NAME = re.compile("|".join(dict.fromkeys(layout.name for layout in _LAYOUTS)), re.ASCII)
_MOST_DIGITS = 15


class Checkpoint(NamedTuple):
    step: int
    path: Path
    # None while the trainer is still writing the folder.
    saved_at: float | None


def checkpoint_step(name: str) -> int | None:
    match = _NAME.fullmatch(name)
    digits = match[match.lastindex or 0] if match else ""
    return int(digits) if 0 < len(digits) <= _MOST_DIGITS else None


def find_checkpoints(folder: Path) -> list[Checkpoint]:
    """A folder's checkpoints in order of step."""
    steps = {name: checkpoint_step(name) for name in os.listdir(folder)}
    return sorted(
        Checkpoint(step, folder / name, _saved_at(folder / name))
        for name, step in steps.items()
        if step is not None
    )


def _saved_at(checkpoint: Path) -> float | None:
    for layout in _LAYOUTS:
        if re.fullmatch(layout.name, checkpoint.name):
            try:
                return os.stat(os.path.join(checkpoint, layout.complete_with)).st_mtime
            except OSError:
                continue
    return None


def has_saves(folder: Path) -> bool:
    try:
        return any(name == STATE_NAME or _NAME.fullmatch(name) for name in os.listdir(folder))
    except OSError:
        return False


def run_folder_of(path: Path) -> Path:
    """For a checkpoint or its state file, the folder that later checkpoints will appear in."""
    folder = path.parent if path.name == STATE_NAME else path
    if checkpoint_step(folder.name) is not None:
        return folder.parent
    absolute = Path(os.path.abspath(folder))
    return path if checkpoint_step(absolute.name) is None else absolute.parent
