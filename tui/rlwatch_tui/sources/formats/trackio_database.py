"""trackio's SQLite database, which holds every run of a project."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from rlwatch_tui.sources.formats.format import Exactness, Format
from rlwatch_tui.sources.formats.labels import labelled_record
from rlwatch_tui.sources.formats.step_counter import ReadAgainError
from rlwatch_tui.sources.formats.tabular import TabularSource
from rlwatch_tui.sources.formats.trackio_inbox import (
    INBOX_FOLDER,
    Pieces,
    inbox_runs,
    is_row,
    is_writer_folder,
    run_id_of,
    run_of_writer,
)
from rlwatch_tui.sources.left_out import INVALID_JSON
from rlwatch_tui.sources.limits import check_store
from rlwatch_tui.sources.problem import BadInputError, Problem
from rlwatch_tui.sources.rows import as_step, json_object
from rlwatch_tui.sources.source import Progress, Stamp, part_name
from rlwatch_tui.trainers.counters import CALLS_KEY

if TYPE_CHECKING:
    from sqlite3 import Connection

# Rows are read a few at a time, so that no read keeps the writer from tidying its log.
_ROWS_PER_READ = 2000
_MIN_PAGE_BYTES = 512
# A row's time, as text, and its step. Later rows compare greater.
_Mark = tuple[str, int]


class BusyError(Exception):
    """The writer is in the middle of a change. The next poll tries again."""


class Stamps(NamedTuple):
    database: Stamp
    # New rows go here first.
    write_ahead_log: Stamp | None

    @property
    def modified(self) -> float:
        return max(stamp.modified for stamp in self if stamp)


class TrackioRun(NamedTuple):
    # Its value in the column that tells runs apart.
    id: object
    settings: Mapping[str, object]


def stamps_of(path: Path) -> Stamps:
    try:
        log = Stamp.of(os.stat(f"{path}-wal"))
    except OSError:
        log = None
    return Stamps(Stamp.of(path.stat()), log)


@contextmanager
def _connect(path: Path) -> Iterator["Connection"]:
    """With a write-ahead log, readers never block the writer. Without one, we take no lock."""
    import sqlite3

    before = stamps_of(path)
    if before.database.size % _MIN_PAGE_BYTES:
        raise BadInputError("the database is cut short")
    has_log = before.write_ahead_log is not None and before.write_ahead_log.size > 0
    mode = "mode=ro&readonly_shm=1" if has_log else "immutable=1"
    uri = f"{path.absolute().as_uri()}?{mode}"
    try:
        with closing(sqlite3.connect(uri, timeout=0, uri=True)) as database:
            database.text_factory = lambda raw: raw.decode(errors="replace")
            yield database
    except sqlite3.Error as error:
        if stamps_of(path) != before or "lock" in str(error):
            raise BusyError from None
        if str(error).startswith("no such"):
            raise BadInputError("an SQLite database, but not one with trackio's metrics") from None
        raise BadInputError(f"the database cannot be read: {error}") from None
    if not has_log and stamps_of(path).database != before.database:
        raise BusyError


def _id_column(database: "Connection") -> str:
    """The column that tells runs apart. Early releases have only the name."""
    description = database.execute("SELECT * FROM metrics LIMIT 0").description
    columns = [column[0] for column in description]
    return "run_id" if "run_id" in columns else "run_name"


def runs_of(path: Path) -> Mapping[str, TrackioRun]:
    """The runs by name, oldest first. A repeated name gets a number."""
    with _connect(path) as database:
        id_column = _id_column(database)
        first_rows = f"SELECT MIN(id) FROM metrics GROUP BY {id_column}"
        query = f"SELECT {id_column}, run_name FROM metrics WHERE id IN ({first_rows}) ORDER BY id"
        names = dict(database.execute(query).fetchall())
        configs = []
        if database.execute("SELECT 1 FROM sqlite_master WHERE name = 'configs'").fetchall():
            query = f"SELECT {id_column}, run_name, config FROM configs ORDER BY id"
            configs = database.execute(query).fetchall()
    names_without_rows = {run_id: name for run_id, name, _ in configs if run_id not in names}
    names.update(names_without_rows)
    settings = {run_id: config for run_id, _, config in configs}
    runs = {}
    uses = Counter[str]()
    for run_id, stored_name in names.items():
        name = part_name(str(stored_name))
        uses[name] += 1
        if uses[name] > 1:
            name = f"{name} ({uses[name]})"
        runs[name] = TrackioRun(run_id, json_object(settings.get(run_id)) or {})
    return runs


class TrackioSource(TabularSource):
    """One run, from the database and the inbox. Its path is that of either."""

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

    @classmethod
    def runs_in(cls, path: Path, head: bytes) -> list[str]:
        return list(runs_of(path))

    def restart(self) -> None:
        super().restart()
        self._stamps: Stamps | None = None
        self._database = self.path
        self._run_id: object = None
        self._last_row_id = 0
        self._pieces: dict[Path, Pieces] = {}
        # The time and step of the last row from each place. A row that is moved comes from both.
        self._last_in_database: _Mark = ("", 0)
        self._last_in_inbox: _Mark = ("", 0)

    def consume(self, data: bytes, at_end: bool) -> int:
        raise NotImplementedError("a database is queried, not read from end to end")

    def read_new(self, progress: Progress) -> bool:
        problem_before = self.problem
        try:
            self._identify_run()
            # A piece that is gone by now is in the database, which is therefore read after this.
            waiting = [pieces for pieces in self._inbox_pieces() if pieces.look()]
            has_news = self._read_database(progress)
            for pieces in waiting:
                self._read_inbox(pieces, progress)
        except BusyError:
            return True
        except (OSError, BadInputError) as error:
            self.problem = Problem.of(self.path, error)
            return self.problem != problem_before
        if has_news or waiting:
            self.on_idle(b"")
            # The file's date is that of the project's latest run, which may be another.
            if self.times and self.written_at:
                self.written_at = min(self.written_at, self.times.last_value)
        self.publish_notice()
        self.first_read = False
        return has_news or bool(waiting) or self.problem != problem_before

    def _identify_run(self) -> None:
        if self._run_id is not None and self.facts.settings:
            return
        if is_writer_folder(self.path):
            run = run_of_writer(self.path)
            if run is None:
                raise BadInputError("it has no rows yet")
            self._database = run.database
            self._run_id = run.id
            settings = run.settings
        elif self._run_id is None or stamps_of(self.path) != self._stamps:
            runs = runs_of(self.path)
            self._run_id, settings = runs[self.choose_part(list(runs))]
        else:
            return
        self.facts.note_settings(settings)
        self.has_begun = True
        self.starting = not self.store

    def _inbox_pieces(self) -> list[Pieces]:
        run = inbox_runs(self._database.parent / INBOX_FOLDER).get(str(self._run_id))
        for writer in run.writers if run else ():
            self._pieces.setdefault(writer, Pieces(writer))
        return list(self._pieces.values())

    def _read_inbox(self, pieces: Pieces, progress: Progress) -> None:
        for lines in pieces.new_lines():
            self.modified = pieces.modified
            for record in map(json_object, filter(bytes.strip, lines)):
                if record is None:
                    self.leave_out(INVALID_JSON, may_be_latest=True)
                elif is_row(record) and run_id_of(record) == str(self._run_id):
                    calls = record.get("step")
                    self._last_in_inbox = _mark(record.get("timestamp"), calls)
                    if self._last_in_inbox > self._last_in_database:
                        self._take_row(calls, record.get("timestamp"), record.get("metrics"))
            check_store(self.store)
            progress(0)

    def _read_database(self, progress: Progress) -> bool:
        """Returns whether it has changed."""
        if self._database != self.path and not self._database.is_file():
            return False
        stamps = stamps_of(self._database)
        if stamps == self._stamps:
            return False
        if self._stamps and self._stamps.database.inode != stamps.database.inode:
            raise ReadAgainError
        self.modified = stamps.modified
        while self._read_rows(progress):
            pass
        self._stamps = stamps
        return True

    def _read_rows(self, progress: Progress) -> bool:
        """Returns whether there may be more."""
        with _connect(self._database) as database:
            newest_id = database.execute("SELECT MAX(id) FROM metrics").fetchone()[0]
            # The plus keeps SQLite from going by an index, and through all of the run's rows.
            rows = database.execute(
                "SELECT id, step, timestamp, metrics FROM metrics "
                f"WHERE id > ? AND +{_id_column(database)} = ? ORDER BY id LIMIT ?",
                (self._last_row_id, self._run_id, _ROWS_PER_READ),
            ).fetchall()
        for row_id, calls, time, metrics in rows:
            self._last_row_id = row_id
            self._last_in_database = _mark(time, calls)
            if self._last_in_database > self._last_in_inbox:
                self._take_row(calls, time, json_object(metrics))
        check_store(self.store)
        if len(rows) < _ROWS_PER_READ:
            self._last_row_id = newest_id or 0
            return False
        progress(self._last_row_id / newest_id)
        return True

    def _take_row(self, calls: object, time: object, fields: object) -> None:
        if isinstance(fields, dict):
            record = labelled_record({CALLS_KEY: calls, "_timestamp": time, **fields})
            self.take(record._replace(has_text=False))
        else:
            self.leave_out(INVALID_JSON, may_be_latest=True)


def _mark(time: object, calls: object) -> _Mark:
    return str(time), as_step(calls) or 0
