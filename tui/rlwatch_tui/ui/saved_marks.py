"""Pins and acknowledgements, kept in the user's state folder from one launch to the next."""

import fcntl
import json
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from rlwatch_tui.text.formatting import plain, reason

VERSION = 1
# The oldest marks are dropped to stay within this.
_MAX_BYTES = 128 * 1024
_LAST_WRITE_SECONDS = 2


class Pin(NamedTuple):
    key: str


class Acknowledgement(NamedTuple):
    run: str
    alert: str
    # An alert that gets worse asks for attention again.
    severity: str


Mark = Pin | Acknowledgement
_KINDS: dict[str, type[Mark]] = {"pin": Pin, "acknowledgement": Acknowledgement}


class _NewerError(Exception):
    """The file is of a later version, and must be left as it is."""


def marks_path() -> Path:
    folder = os.environ.get("XDG_STATE_HOME", "")
    if not os.path.isabs(folder):
        folder = os.path.expanduser("~/.local/state")
    return Path(folder, "rlwatch", "marks.json")


class SavedMarks:
    """Only changes are written, onto the file as it then is, so processes can share it."""

    def __init__(self, path: Path) -> None:
        self.notice: str | None = None
        self.on_notice: Callable[[], None] = lambda: None
        self._path = path
        # Each change not yet in the file: the mark, and whether it is set.
        self._unsaved: list[tuple[Mark, bool]] = []
        self._writer: threading.Thread | None = None
        # A set that keeps its order, the oldest first.
        self.marks: dict[Mark, None] = {}
        try:
            self.marks = _read(path)
        except ValueError:
            self.notice = f"Saved marks start afresh: {path.name} is damaged."
        except (OSError, _NewerError) as error:
            self._note_failure(error)

    def set(self, mark: Mark, wanted: bool) -> None:
        """Writes on a thread, since a home folder on NFS can keep a key waiting."""
        _apply(self.marks, mark, wanted)
        self._unsaved.append((mark, wanted))
        self._writer = threading.Thread(target=self._save, args=(self._writer,), daemon=True)
        self._writer.start()

    def finish(self) -> None:
        if self._writer:
            self._writer.join(_LAST_WRITE_SECONDS)

    def _save(self, earlier: threading.Thread | None) -> None:
        if earlier:
            earlier.join()
        changes = self._unsaved[:]
        before = self.notice
        try:
            _update(self._path, changes)
            del self._unsaved[: len(changes)]
            self.notice = None
        except (OSError, _NewerError) as error:
            self._note_failure(error)
        if self.notice != before:
            self.on_notice()

    def _note_failure(self, error: Exception) -> None:
        self.notice = plain(f"Marks are not saved to {self._path.name}: {reason(error)}.")


def _apply(marks: dict[Mark, None], mark: Mark, wanted: bool) -> None:
    marks.pop(mark, None)
    if wanted:
        marks[mark] = None


def _read(path: Path) -> dict[Mark, None]:
    """Raises ValueError if the file is damaged."""
    try:
        with path.open("rb") as file:
            # A later version may allow itself more.
            saved = json.loads(file.read(16 * _MAX_BYTES))
        if saved["version"] > VERSION:
            raise _NewerError("a newer rlwatch wrote it")
        marks = [_KINDS[entry.pop("kind")](**entry) for entry in saved["marks"]]
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (AttributeError, KeyError, TypeError, RecursionError) as error:
        raise ValueError from error
    if not all(isinstance(field, str) for mark in marks for field in mark):
        raise ValueError
    return dict.fromkeys(marks)


def _update(path: Path, changes: list[tuple[Mark, bool]]) -> None:
    if not path.is_absolute():
        raise OSError("there is no home folder")
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with path.with_suffix(".lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            marks = _read(path)
        except ValueError:
            marks = {}
        for mark, wanted in changes:
            _apply(marks, mark, wanted)
        draft = path.with_suffix(".new")
        with draft.open("w", encoding="ascii") as file:
            file.write(_written(marks))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)


def _written(marks: dict[Mark, None]) -> str:
    """One mark a line. If they do not all fit, the oldest acknowledgements go before any pin."""
    names = {kind: name for name, kind in _KINDS.items()}
    lines = {mark: json.dumps({"kind": names[type(mark)], **mark._asdict()}) for mark in marks}
    opening = f'{{"version": {VERSION}, "marks": [\n'
    between = ",\n"
    ending = "\n]}\n"
    size = len(opening) + len(between.join(lines.values())) + len(ending)
    for mark in sorted(marks, key=lambda mark: isinstance(mark, Pin)):
        if size > _MAX_BYTES:
            size -= len(lines.pop(mark)) + len(between)
    return opening + between.join(lines.values()) + ending
