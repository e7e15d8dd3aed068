"""trackio's SQLite database, which holds every run of a project."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from rlwatch_tui.sources.formats.format import Exactness, Format
from rlwatch_tui.sources.formats.records import interpret
from rlwatch_tui.sources.formats.tabular import TabularSource
from rlwatch_tui.sources.limits import check_store
from rlwatch_tui.sources.problem import BadInputError, Problem
from rlwatch_tui.sources.rows import json_object
from rlwatch_tui.sources.source import Progress, Stamp, part_name
from rlwatch_tui.trainers.counters import CALLS_KEY

if TYPE_CHECKING:
    from sqlite3 import Connection

# Rows are read a few at a time, so that no read keeps the writer from tidying its log.
_ROWS_A_READ = 2000
_LEAST_PAGE_BYTES = 512


class BusyError(Exception):
    """The writer is in the middle of a change. The next look will do."""


def stamps_of(path: Path) -> tuple[Stamp, Stamp | None]:
    """Those of the database and of its write-ahead log, where new rows go first."""
    try:
        log = Stamp.of(os.stat(f"{path}-wal"))
    except OSError:
        log = None
    return Stamp.of(path.stat()), log


@contextmanager
def _connect(path: Path) -> Iterator["Connection"]:
    """With a write-ahead log, readers never block the writer. Without one, we take no lock."""
    import sqlite3

    before = stamps_of(path)
    if before[0].size % _LEAST_PAGE_BYTES:
        raise BadInputError("the database is cut short")
    mode = "mode=ro&readonly_shm=1" if before[1] and before[1].size else "immutable=1"
    try:
        with closing(
            sqlite3.connect(f"{path.absolute().as_uri()}?{mode}", timeout=0, uri=True)
        ) as database:
            database.text_factory = lambda raw: raw.decode(errors="replace")
            yield database
    except sqlite3.Error as error:
        if stamps_of(path) != before or "lock" in str(error):
            raise BusyError from None
        if str(error).startswith("no such"):
            raise BadInputError("an SQLite database, but not one with trackio's metrics") from None
        raise BadInputError(f"the database cannot be read: {error}") from None
    if "immutable" in mode and stamps_of(path)[0] != before[0]:
        raise BusyError


def _identity(database: "Connection") -> str:
    """The column that tells runs apart. Early releases have only the name."""
    columns = database.execute("SELECT * FROM metrics LIMIT 0").description
    return "run_id" if "run_id" in (column[0] for column in columns) else "run_name"


def runs_of(path: Path) -> Mapping[str, tuple[object, Mapping[str, object]]]:
    """Each run's identity and settings by its name, oldest first. A repeated name gets a number."""
    with _connect(path) as database:
        key = _identity(database)
        firsts = f"SELECT MIN(id) FROM metrics GROUP BY {key}"
        named = f"SELECT {key}, run_name FROM metrics WHERE id IN ({firsts}) ORDER BY id"
        names = dict(database.execute(named).fetchall())
        has_configs = database.execute("SELECT 1 FROM sqlite_master WHERE name = 'configs'")
        query = f"SELECT {key}, run_name, config FROM configs ORDER BY id"
        configs = database.execute(query).fetchall() if has_configs.fetchall() else []
    names.update({identity: name for identity, name, _ in configs if identity not in names})
    settings = {identity: config for identity, _, config in configs}
    runs, seen = {}, Counter[str]()
    for identity, name in names.items():
        seen[name := part_name(str(name))] += 1
        unique = f"{name} ({seen[name]})" if seen[name] > 1 else name
        runs[unique] = (identity, json_object(settings.get(identity)) or {})
    return runs


class TrackioSource(TabularSource):
    format = Format(
        "trackio",
        Exactness.FULL,
        collection_names=r".+\.(?:db|sqlite3?)",
        delay=1,
        is_binary=True,
        has_clock=True,
        has_settings=True,
        file_per_attempt=True,
    )

    @staticmethod
    def recognises(head: bytes) -> bool:
        return head.startswith(b"SQLite format 3\0")

    @staticmethod
    def runs_in(path: Path) -> list[str]:
        return list(runs_of(path))

    def restart(self) -> None:
        super().restart()
        self._stamps: tuple[Stamp, Stamp | None] | None = None
        self._run: object = None
        self._last_id = 0

    def consume(self, data: bytes, at_end: bool) -> int:
        raise NotImplementedError("a database is queried, not read from end to end")

    def poll(self, progress: Progress) -> bool:
        before = self.problem
        try:
            stamps = stamps_of(self.path)
            if stamps == self._stamps:
                return False
            if self._stamps and self._stamps[0].inode != stamps[0].inode:
                self.read_again()
            self.modified = max(stamp.modified for stamp in stamps if stamp)
            self._read_rows(progress)
            self._stamps = stamps
            self.tell_notice()
        except BusyError:
            return True
        except (OSError, BadInputError) as error:
            self.problem = Problem.of(self.path, error)
            return self.problem != before
        self.first_read = False
        return True

    def _read_rows(self, progress: Progress) -> None:
        if self._run is None or not self.facts.settings:
            runs = runs_of(self.path)
            self._run, settings = runs[self.choose_part(list(runs))]
            self.facts.note_settings(settings)
            self.has_begun, self.starting = True, not self.store
        while True:
            with _connect(self.path) as database:
                newest = database.execute("SELECT MAX(id) FROM metrics").fetchone()[0]
                # The plus keeps SQLite from going by an index, and through all of the run's rows.
                rows = database.execute(
                    "SELECT id, step, timestamp, metrics FROM metrics "
                    f"WHERE id > ? AND +{_identity(database)} = ? ORDER BY id LIMIT ?",
                    (self._last_id, self._run, _ROWS_A_READ),
                ).fetchall()
            for self._last_id, calls, time, metrics in rows:
                fields = json_object(metrics) or {}
                record = interpret({CALLS_KEY: calls, "_timestamp": time, **fields})
                self.take(record._replace(has_text=False))
            check_store(self.store)
            if len(rows) < _ROWS_A_READ:
                self._last_id = newest or 0
                break
            progress(self._last_id / newest)
        self.end_of_read()
        # The file's date is that of the project's latest run, which may be another.
        if self.times and self.written_at:
            self.written_at = min(self.written_at, self.times.last_value)
