"""The base of readers whose file grows at its end."""

import math
import os
import time
from abc import abstractmethod
from pathlib import Path
from typing import IO

from rlwatch_tui.sources.formats.opening import blank_holes, open_log
from rlwatch_tui.sources.limits import PIECE_BYTES, check_record, check_rows_ahead, check_store
from rlwatch_tui.sources.problem import BadInputError, Problem
from rlwatch_tui.sources.source import Progress, Source, Stamp

_ANCHOR_BYTES = 512
_REST_SECONDS = 2.0
_TORN = "the last record has no ending, so it may be cut short"


class GrowingSource(Source):
    """Hands `consume` the bytes that are new, and starts over if the file is replaced.

    Starting over keeps the rows read: new rows replace them only from the step they go back to.
    """

    # A file that was found, not named, and has given no row in this many bytes, is left alone.
    search_bytes = 1024 * 1024
    # Whether it is worth a notice if the file ends within a record.
    tears = True

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._stamp: Stamp | None = None
        self.offset = 0
        self._torn = False
        self._rest = b""
        self._rest_at: float | None = None
        self._anchors = (b"", b"")
        # The file's time of modification, during a read.
        self.modified = 0.0
        self.first_read = True
        self.notice: str | None = None
        self.restart()

    @abstractmethod
    def restart(self) -> None:
        """Get ready to read from the first byte."""

    @abstractmethod
    def consume(self, data: bytes, at_end: bool) -> int:
        """Take the whole records in `data`. Returns their length; the rest comes again."""

    def add(self, step: int, row: dict[str, float], seconds: float | None = None) -> None:
        if row:
            self.store.add(step, row)
            self.written_at, self.starting = self.modified, False
            if seconds is not None and step == self.store.last_step:
                self.times.put(step, seconds)

    def note_life(self) -> None:
        """The trainer has shown progress short of a row."""
        self.alive_at, self.signs_of_life = self.modified, self.signs_of_life + 1

    def note_start(self, clock: float | None) -> None:
        """The trainer says that it has begun an attempt, at this time of day."""
        self.note_life()
        self.starting = self.has_begun = True
        self.started_at = clock if clock and math.isfinite(clock) else None

    def read_again(self) -> None:
        self.rereads += 1
        self._stamp, self.offset, self._anchors = None, 0, (b"", b"")
        self.notice = None
        self.restart()

    @property
    def row_marker(self) -> bytes:
        """Bytes that each row holds once, by which a file past the row limit is told at once."""
        return b"\n"

    def end_of_read(self) -> None:
        """All that the file holds for now has been consumed."""

    def at_rest(self, rest: bytes) -> None:
        """The file is not being written, so take what was waiting for more to come.

        `rest` is the bytes that were not consumed. They come again if the file grows.
        """

    def poll(self, progress: Progress) -> bool:
        before = self.problem
        try:
            stamp = Stamp.of(os.stat(self.path))
            if stamp == self._stamp:
                return self._rest_if_due()
            with open_log(self.path) as file:
                self._read(file, stamp, progress)
        except OSError as error:
            self._stamp, self.problem = None, Problem.of(self.path, error)
            return self.problem != before
        except BadInputError as error:
            self.problem = Problem.of(self.path, error)
        else:
            self.tell_notice()
        self._stamp, self.first_read = stamp, False
        return True

    def tell_notice(self) -> None:
        notice = self.notice or (_TORN if self._torn else None)
        self.problem = Problem(self.path, notice, minor=True) if notice else None

    def _rest_if_due(self) -> bool:
        if self._rest_at is None or time.monotonic() < self._rest_at:
            return False
        self._rest_at = None
        self.at_rest(self._rest)
        if self.problem is None or self.problem.minor:
            self.tell_notice()
        return True

    def _read(self, file: IO[bytes], stamp: Stamp, progress: Progress) -> None:
        if self._anchors != self._read_anchors(file):
            self.read_again()
        check_store(self.store)
        size, want, from_start = os.fstat(file.fileno()).st_size, PIECE_BYTES, not self.offset
        self.modified, counted = stamp.modified, not from_start
        try:
            while not (self.was_found and not self.store and self.offset > self.search_bytes):
                file.seek(self.offset)
                data = file.read(want)
                data = data if self.format.is_binary else blank_holes(data)
                used = self.consume(data, at_end=len(data) < want) if data else 0
                self.offset += used
                if len(data) < want:
                    self._finish_read(data[used:], from_start)
                check_store(self.store)
                if len(data) < want:
                    return
                if self.store and not counted:
                    check_rows_ahead(file.fileno(), self.row_marker)
                    counted = True
                check_record(0 if used else want)
                want = PIECE_BYTES if used else want * 4
                progress(min(self.offset / max(size, 1), 1.0))
        finally:
            self._anchors = self._read_anchors(file)

    def _finish_read(self, rest: bytes, from_start: bool) -> None:
        # In a live file this is a record being written; in a copy, a loss.
        self._torn = self.first_read and self.tears and bool(rest.strip())
        self._rest, self._rest_at = rest, None if from_start else time.monotonic() + _REST_SECONDS
        if from_start:
            self.at_rest(rest)
        else:
            self.end_of_read()

    def _read_anchors(self, file: IO[bytes]) -> tuple[bytes, bytes]:
        """The first and the last bytes consumed, which tell growth from replacement."""
        size, descriptor = min(self.offset, _ANCHOR_BYTES), file.fileno()
        return os.pread(descriptor, size, 0), os.pread(descriptor, size, self.offset - size)
