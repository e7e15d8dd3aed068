"""trackio's `inbox`, which it writes in place of its database on a network disk.

Each process has a folder there, and adds a numbered piece of JSON Lines with each batch of rows.
The dashboard, if one runs, moves the pieces' rows to the database and then deletes the pieces.
"""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from rlwatch_tui.sources.clocks import CLOCK_SLACK_SECONDS
from rlwatch_tui.sources.limits import MOST_DOCUMENT_BYTES
from rlwatch_tui.sources.rows import json_object
from rlwatch_tui.text.patterns import pattern

INBOX_FOLDER = "inbox"
_WRITER_NAME = pattern(r"[0-9a-f]{16}")
_PIECE_NAME = pattern(r"([0-9]{8,15})\.jsonl")


class InboxRun(NamedTuple):
    # The database that its rows are moved to, which need not exist yet.
    database: Path
    name: str
    id: str
    settings: Mapping[str, object]
    # The folders of the processes that wrote it, oldest first.
    writers: tuple[Path, ...]
    began: str


class Pieces:
    """Reads one writer's pieces, each once and in order."""

    def __init__(self, writer: Path) -> None:
        self._writer = writer
        self._next = 0
        self._folder_modified: int | None = None
        # When the last piece that was read was written.
        self.modified = 0.0

    def look(self) -> bool:
        """Whether there is a new piece. It passes over those that have been deleted unread."""
        try:
            modified = os.stat(self._writer).st_mtime_ns
            if not self._path.is_file() and modified != self._folder_modified:
                matches = filter(None, map(_PIECE_NAME.fullmatch, os.listdir(self._writer)))
                numbers = (int(match[1]) for match in matches)
                self._next = min((n for n in numbers if n > self._next), default=self._next)
        except FileNotFoundError:
            return False
        self._folder_modified = modified
        return self._path.is_file()

    def new_lines(self) -> Iterator[list[bytes]]:
        """The lines of each piece, up to the first that is missing."""
        with suppress(FileNotFoundError):
            while self._path.is_file():
                with self._path.open("rb") as file:
                    self.modified = os.fstat(file.fileno()).st_mtime
                    lines = file.read(MOST_DOCUMENT_BYTES).splitlines()
                self._next += 1
                yield lines

    @property
    def _path(self) -> Path:
        return self._writer / f"{self._next:08}.jsonl"


class _Inbox(NamedTuple):
    modified: int | None = None
    # What each writer's first row says; None while it has written no row.
    writers: Mapping[str, InboxRun | None] = {}
    runs: Mapping[str, InboxRun] = {}


_inboxes: dict[Path, _Inbox] = {}


def is_writer_folder(path: Path) -> bool:
    return bool(_WRITER_NAME.fullmatch(path.name)) and inbox_of(path).name == INBOX_FOLDER


def inbox_of(writer: Path) -> Path:
    return Path(os.path.abspath(writer)).parent


def run_of_writer(writer: Path) -> InboxRun | None:
    inbox = inbox_of(writer)
    runs = inbox_runs(inbox)
    own = _inboxes.get(inbox, _Inbox()).writers.get(writer.name)
    return runs.get(own.id) if own else None


def inbox_runs(inbox: Path) -> Mapping[str, InboxRun]:
    """The runs by their ids, oldest first. While they stay the same, so does the object."""
    known = _inboxes.get(inbox, _Inbox())
    try:
        modified = os.stat(inbox).st_mtime_ns
        # A folder's time is coarse, so it may change again without the time moving.
        is_settled = time.time() - modified / 1e9 > CLOCK_SLACK_SECONDS
        if modified == known.modified and all(known.writers.values()):
            return known.runs
        names = filter(_WRITER_NAME.fullmatch, os.listdir(inbox))
    except OSError:
        return _Inbox().runs
    writers = {name: known.writers.get(name) or _first_row(inbox / name) for name in names}
    runs = known.runs if writers == known.writers else _joined(writers)
    _inboxes[inbox] = _Inbox(modified if is_settled else None, writers, runs)
    return runs


def _joined(writers: Mapping[str, InboxRun | None]) -> dict[str, InboxRun]:
    """A run that is resumed has a writer for each attempt."""
    runs: dict[str, InboxRun] = {}
    for run in sorted(filter(None, writers.values()), key=lambda run: run.began):
        if earlier := runs.get(run.id):
            settings = run.settings or earlier.settings
            run = earlier._replace(settings=settings, writers=earlier.writers + run.writers)
        runs[run.id] = run
    return runs


def _first_row(writer: Path) -> InboxRun | None:
    pieces = Pieces(writer)
    with suppress(OSError):
        pieces.look()
        for lines in pieces.new_lines():
            for record in map(json_object, lines):
                if record and is_row(record):
                    return _run_of(record, writer)
    return None


def is_row(record: Mapping[str, Any]) -> bool:
    """Other records hold samples of the machine's load, and alerts."""
    return record.get("kind") == "metric"


def run_id_of(record: Mapping[str, Any]) -> str:
    return str(record.get("run_id") or record.get("run"))


def _run_of(record: Mapping[str, Any], writer: Path) -> InboxRun:
    project = "".join(c for c in str(record.get("project")) if c.isalnum() or c in "-_")
    settings = record.get("config")
    return InboxRun(
        database=writer.parent.parent / f"{project or 'default'}.db",
        name=str(record.get("run")),
        id=run_id_of(record),
        settings=settings if isinstance(settings, dict) else {},
        writers=(writer,),
        began=str(record.get("timestamp")),
    )
