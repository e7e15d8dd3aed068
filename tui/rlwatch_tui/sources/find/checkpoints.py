"""A run's checkpoint folders, in the layout of any trainer."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from rlwatch_tui.sources.formats.state import STATE_NAME
from rlwatch_tui.store.settings import output_folders
from rlwatch_tui.text.patterns import pattern
from rlwatch_tui.trainers.registry import TRAINERS
from rlwatch_tui.trainers.trainer import CheckpointLayout, Trainer

# The folder, in a run's own, that holds the checkpoints which rlwatch has kept from rotation.
KEPT_FOLDER = "rlwatch-kept"

_LAYOUTS = tuple(dict.fromkeys(layout for trainer in TRAINERS for layout in trainer.checkpoints))
# Those whose checkpoints lie directly in the run's folder.
_TOP_LAYOUTS = [layout for layout in _LAYOUTS if not layout.folder]
_NAME = pattern("|".join(dict.fromkeys(layout.name for layout in _TOP_LAYOUTS)), re.ASCII)
_SUBFOLDERS = frozenset(layout.folder for layout in _LAYOUTS) - {""}
_MAX_DIGITS = 15
_MAX_LEVELS_UP = 2


class Checkpoint(NamedTuple):
    step: int
    path: Path
    # None while the trainer is still writing the folder.
    saved_at: float | None
    layout: CheckpointLayout
    # Its copy in `KEPT_FOLDER`. Once the trainer has deleted the original, this is `path` too.
    kept_copy: Path | None = None
    # It lies in the folder of another run, which this one resumed from.
    is_borrowed: bool = False

    @property
    def is_copy(self) -> bool:
        return self.path.parent.name == KEPT_FOLDER

    @property
    def run_folder(self) -> Path:
        if self.is_copy:
            return self.path.parents[1]
        return self.path.parents[len(Path(self.layout.folder).parts)]


def is_checkpoint_name(name: str) -> bool:
    return bool(_NAME.fullmatch(name))


def checkpoint_step(name: str) -> int | None:
    """The number in a checkpoint folder's name."""
    match = _NAME.fullmatch(name)
    digits = next(filter(None, match.groups()), "") if match else ""
    return int(digits) if 0 < len(digits) <= _MAX_DIGITS else None


def find_checkpoints(folder: Path, prefer: Iterable[CheckpointLayout] = ()) -> list[Checkpoint]:
    """A folder's checkpoints in order of step. Trainers share names, so `prefer` is tried first."""
    names = os.listdir(folder)
    layouts = [*prefer, *_LAYOUTS]
    if folder.name == KEPT_FOLDER:
        # Copies lie side by side whatever their layout, and no marker names them.
        as_copies = [layout._replace(marker="") for layout in layouts]
        copies = _checkpoints_in(folder, names, as_copies)
        return sorted((each._replace(kept_copy=each.path) for each in copies), key=_order)
    top_layouts = [layout for layout in layouts if not layout.folder]
    found = _checkpoints_in(folder, filter(is_checkpoint_name, names), top_layouts)
    for subfolder in _SUBFOLDERS:
        if subfolder.partition("/")[0] not in names:
            continue
        its_layouts = [layout for layout in layouts if layout.folder == subfolder]
        with suppress(OSError):
            inside = folder / subfolder
            found += _checkpoints_in(inside, os.listdir(inside), its_layouts)
    return sorted(found, key=_order)


def _order(checkpoint: Checkpoint) -> tuple[int, Path]:
    return checkpoint.step, checkpoint.path


def _checkpoints_in(
    folder: Path, names: Iterable[str], layouts: list[CheckpointLayout]
) -> list[Checkpoint]:
    markers = {layout.marker for layout in layouts if layout.marker}
    last_complete = {marker: _number_in_marker(folder / marker) for marker in markers}
    checkpoints = (_as_checkpoint(folder, name, layouts, last_complete) for name in names)
    return [checkpoint for checkpoint in checkpoints if checkpoint]


def _as_checkpoint(
    folder: Path, name: str, layouts: list[CheckpointLayout], last_complete: Mapping[str, int]
) -> Checkpoint | None:
    """Read by the first layout in which it is complete, or else by the first that fits its name."""
    incomplete = None
    for layout in layouts:
        match = re.fullmatch(layout.name, name, re.ASCII)
        if not match or len(match[1]) > _MAX_DIGITS:
            continue
        number = int(match[1])
        saved_at = None
        if not layout.marker or number <= last_complete[layout.marker]:
            saved_at = _modified_at(folder / name / layout.complete_with)
        checkpoint = Checkpoint(number + layout.step_offset, folder / name, saved_at, layout)
        if saved_at:
            return checkpoint
        incomplete = incomplete or checkpoint
    return incomplete


def _number_in_marker(marker: Path) -> int:
    """The number of the last complete checkpoint, or -1. A pipe in its place must not block."""
    try:
        with open(os.open(marker, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            number = re.search(rb"\d{1,15}", file.read(1000) or b"")
    except OSError:
        return -1
    return int(number[0]) if number else -1


def _modified_at(path: Path) -> float | None:
    try:
        return path.stat().st_mtime
    except OSError:
        return None


def output_folder(settings: Mapping[str, object], near: Path, suffix: str = "") -> Path | None:
    """The folder that the settings name. A relative path starts at or above the log's folder."""
    for output in output_folders(settings):
        for start in (near, *Path(os.path.realpath(near)).parents[:_MAX_LEVELS_UP]):
            folder = Path(f"{start / output}{suffix}")
            if os.path.isdir(folder):
                return folder
    return None


def checkpoint_folder(trainer: Trainer, settings: Mapping[str, object], near: Path) -> Path | None:
    """Where a run saves that has no checkpoints in `near`, the folder of its logs."""
    suffix = trainer.checkpoint_folder_suffix
    beside = Path(os.path.abspath(near) + suffix)
    if suffix and os.path.isdir(beside):
        return beside
    return output_folder(settings, near, suffix)


def has_saves(folder: Path) -> bool:
    try:
        return os.path.exists(folder / STATE_NAME) or bool(find_checkpoints(folder))
    except OSError:
        return False


def run_folder_of(path: Path) -> Path:
    """For a checkpoint or its state file, the folder that later checkpoints will appear in."""
    folder = path.parent if path.name == STATE_NAME else path
    if folder.parent.name == KEPT_FOLDER:
        return folder.parents[1]
    if is_checkpoint_name(folder.name):
        return folder.parent
    # The path may be `.`, inside a checkpoint.
    absolute = Path(os.path.abspath(folder))
    if is_checkpoint_name(absolute.name):
        return absolute.parent
    return path
