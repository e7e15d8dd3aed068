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
from rlwatch_tui.trainers.trainer import CheckpointLayout

_LAYOUTS = tuple(dict.fromkeys(layout for each in TRAINERS for layout in each.checkpoints))
_AT_THE_TOP = [layout for layout in _LAYOUTS if not layout.folder]
_NAME = pattern("|".join(dict.fromkeys(layout.name for layout in _AT_THE_TOP)), re.ASCII)
_FOLDERS = frozenset(layout.folder for layout in _LAYOUTS) - {""}
_MOST_DIGITS = 15
_MOST_LEVELS_UP = 2


class Checkpoint(NamedTuple):
    step: int
    path: Path
    # None while the trainer is still writing the folder.
    saved_at: float | None


def is_checkpoint_name(name: str) -> bool:
    return bool(_NAME.fullmatch(name))


def find_checkpoints(folder: Path, prefer: Iterable[CheckpointLayout] = ()) -> list[Checkpoint]:
    """A folder's checkpoints in order of step. Trainers share names, so `prefer` is tried first."""
    names, layouts = os.listdir(folder), [*prefer, *_LAYOUTS]
    found = _among(filter(is_checkpoint_name, names), folder, [e for e in layouts if not e.folder])
    for inner in _FOLDERS:
        if inner.partition("/")[0] in names:
            with suppress(OSError):
                inside = [layout for layout in layouts if layout.folder == inner]
                found += _among(os.listdir(folder / inner), folder / inner, inside)
    return sorted(found, key=lambda each: (each.step, each.path))


def _among(names: Iterable[str], folder: Path, layouts: list[CheckpointLayout]) -> list[Checkpoint]:
    markers = {name: _last_whole(folder / name) for name in {e.marker for e in layouts} - {""}}
    found = []
    for name in names:
        readings = []
        for layout in layouts:
            match = re.fullmatch(layout.name, name, re.ASCII)
            if match and len(match[1]) <= _MOST_DIGITS:
                whole = not layout.marker or int(match[1]) <= markers[layout.marker]
                saved_at = _time_of(folder / name / layout.complete_with) if whole else None
                step = int(match[1]) + layout.step_offset
                readings.append(Checkpoint(step, folder / name, saved_at))
                if saved_at:
                    break
        found += [each for each in readings if each.saved_at] or readings[:1]
    return found


def _last_whole(marker: Path) -> int:
    try:
        with open(os.open(marker, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            number = re.search(rb"\d{1,15}", file.read(1000) or b"")
    except OSError:
        return -1
    return int(number[0]) if number else -1


def _time_of(path: Path) -> float | None:
    try:
        return path.stat().st_mtime
    except OSError:
        return None


def output_folder(settings: Mapping[str, object], near: Path) -> Path | None:
    """The folder that the settings name. A relative path starts at or above the log's folder."""
    for output in output_folders(settings):
        for start in (near, *Path(os.path.realpath(near)).parents[:_MOST_LEVELS_UP]):
            if os.path.isdir(start / output):
                return start / output
    return None


def has_saves(folder: Path) -> bool:
    try:
        return os.path.exists(folder / STATE_NAME) or bool(find_checkpoints(folder))
    except OSError:
        return False


def run_folder_of(path: Path) -> Path:
    """For a checkpoint or its state file, the folder that later checkpoints will appear in."""
    folder = path.parent if path.name == STATE_NAME else path
    if is_checkpoint_name(folder.name):
        return folder.parent
    absolute = Path(os.path.abspath(folder))
    return absolute.parent if is_checkpoint_name(absolute.name) else path
