"""What a run is called."""

import os
from pathlib import Path

from rlwatch_tui.sources.find.checkpoints import run_folder_of
from rlwatch_tui.sources.find.trackers import display_name
from rlwatch_tui.sources.formats.state import STATE_NAME


def folder_name(path: Path) -> str:
    """By the path alone. A checkpoint or a state file goes by its run's folder."""
    path = Path(os.path.abspath(run_folder_of(path)))
    if path.name == STATE_NAME:
        path = path.parent
    return path.name or str(path)


def name_of(path: Path) -> str:
    return display_name(path) or folder_name(path)
