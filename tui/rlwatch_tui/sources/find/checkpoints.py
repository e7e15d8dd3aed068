"""The `checkpoint-N` folders of a run."""

import os
import re
from pathlib import Path
from typing import NamedTuple

STATE_NAME = "trainer_state.json"
_CHECKPOINT_NAME = re.compile(r"checkpoint-([0-9]{1,15})")


class Checkpoint(NamedTuple):
    step: int
    path: Path
    # None while the trainer is still writing the folder.
    saved_at: float | None


def checkpoint_step(name: str) -> int | None:
    match = _CHECKPOINT_NAME.fullmatch(name)
    return int(match[1]) if match else None


def find_checkpoints(folder: Path) -> list[Checkpoint]:
    """A folder's checkpoints in order of step."""
    found = []
    for name in os.listdir(folder):
        step = checkpoint_step(name)
        if step is not None:
            try:
                saved_at = os.stat(os.path.join(folder, name, STATE_NAME)).st_mtime
            except OSError:
                saved_at = None
            found.append(Checkpoint(step, folder / name, saved_at))
    return sorted(found, key=lambda checkpoint: checkpoint.step)


def has_saves(folder: Path) -> bool:
    try:
        return any(
            name == STATE_NAME or _CHECKPOINT_NAME.fullmatch(name) for name in os.listdir(folder)
        )
    except OSError:
        return False


def run_folder_of(path: Path) -> Path:
    """For a checkpoint or its state file, the folder that later checkpoints will appear in."""
    folder = path.parent if path.name == STATE_NAME else path
    if checkpoint_step(folder.name) is not None:
        return folder.parent
    absolute = Path(os.path.abspath(folder))
    return path if checkpoint_step(absolute.name) is None else absolute.parent
