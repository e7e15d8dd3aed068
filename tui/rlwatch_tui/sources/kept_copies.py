"""The checkpoints that rlwatch has kept, and which attempt of the run each is of.

A restarted run saves the same steps again, so a copy's name does not say whose it is. A hidden
note beside each copy holds a row that its attempt logged.
"""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from rlwatch_tui.sources.combine.attempts import is_close
from rlwatch_tui.sources.find.checkpoints import KEPT_FOLDER, Checkpoint, find_checkpoints
from rlwatch_tui.sources.rows import as_step, json_object, numbers_in
from rlwatch_tui.store.series import EMPTY, SeriesView
from rlwatch_tui.trainers.trainer import CheckpointLayout

_FORMAT = 1
# The row may have been read from a console, which rounds its values.
_TOLERANCE = 1e-3


class LoggedRow(NamedTuple):
    """The last training row that was logged when a checkpoint was saved."""

    step: int
    values: Mapping[str, float]

    def as_note(self) -> str:
        return json.dumps({"rlwatch": _FORMAT, "step": self.step, "values": self.values})

    def is_contradicted_by(self, logged: Mapping[str, SeriesView]) -> bool:
        for key, value in self.values.items():
            now = logged.get(key, EMPTY).at(self.step)
            if now is not None and not is_close(value, now, _TOLERANCE):
                return True
        return False


class KeptCopy(NamedTuple):
    checkpoint: Checkpoint
    # None for a folder that the user put there.
    row: LoggedRow | None

    def is_of_attempt(self, logged: Mapping[str, SeriesView]) -> bool:
        return self.row is None or not self.row.is_contradicted_by(logged)


def note_path(copy: Path) -> Path:
    return copy.with_name(f".{copy.name}.json")


def read_note(copy: Path) -> LoggedRow | None:
    path = note_path(copy)
    with suppress(OSError):
        note = json_object(path.read_bytes()) if path.is_file() else None
        step = as_step(note.get("step")) if note else None
        if note and step is not None and isinstance(note.get("values"), dict):
            return LoggedRow(step, numbers_in(note["values"]))
    return None


def find_kept_copies(run_folder: Path, prefer: Iterable[CheckpointLayout] = ()) -> list[KeptCopy]:
    try:
        found = find_checkpoints(run_folder / KEPT_FOLDER, prefer)
    except OSError:
        return []
    return [KeptCopy(each, read_note(each.path)) for each in found if each.saved_at]
