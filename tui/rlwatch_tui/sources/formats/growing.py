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
# A file that has not grown for this long is no longer being written.
_IDLE_SECONDS = 2.0
_CUT_RECORD = "the last record has no ending, so it may be cut short"


class GrowingSource(Source):
    """Hands `consume` the bytes that are new, and starts over if the file is replaced.

    Starting over keeps the rows read: new rows replace them only from the step they go back to.
    """

    # A file that was found, not named, and has given no row in this many bytes, is left alone.
    search_bytes = 1024 * 1024
    # Whether it is worth a notice if the file ends within a record.
    reports_cut_record = True

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        # How many of the file's bytes have been consumed.
        self.offset = 0
        # The file's time of modification, during a read.
        self.modified = 0.0
        self.first_read = True
        # Something to tell the user that did not stop the reading.
        self.notice: str | None = None
        self._stamp: Stamp | None = None
        self._anchors = (b"", b"")
        self._ends_in_cut_record = False
        self._unconsumed = b""
        # When to call `on_idle` if the file does not grow, by the monotonic clock.
        self._idle_at: float | None = None
        self.restart()

    @abstractmethod
    def restart(self) -> None:
        """Get ready to read from the first byte."""

    @abstractmethod
    def consume(self, data: bytes, at_end: bool) -> int:
        """Take the whole records in `data`. Returns their length; the rest comes again."""

    def add(self, step: int, row: dict[str, float], seconds: float | None = None) -> None:
        if not row:
            return
        self.store.add(step, row)
        self.note_row(step, seconds)

    def note_row(self, step: int, seconds: float | None) -> None:
        """A row has been put in the store."""
        self.written_at = self.modified
        self.starting = False
        if seconds is not None and step == self.store.last_step:
            self.times.put(step, seconds)

    def note_activity(self) -> None:
        """The trainer has shown that it is at work, without logging a row."""
        self.alive_at = self.modified
        self.signs_of_life += 1

    def note_start(self, clock: float | None) -> None:
        """The trainer says that it has begun an attempt, at this time of day."""
        self.note_activity()
        self.has_begun = True
        self.starting = True
        self.started_at = clock if clock and math.isfinite(clock) else None

    def read_again(self) -> None:
        self.rereads += 1
        self.offset = 0
        self.notice = None
        self.left_out.clear()
        self._stamp = None
        self._anchors = (b"", b"")
        self.restart()

    @property
    def row_marker(self) -> bytes:
        """Bytes that each row holds once, so that a quick count finds a file past the row limit."""
        return b"\n"

    def end_of_read(self) -> None:
        """All that the file holds for now has been consumed."""

    def on_idle(self, unconsumed: bytes) -> None:
        """The file is not being written, so take what was waiting for more to come.

        The `unconsumed` bytes at its end come again if the file grows.
        """

    def poll(self, progress: Progress) -> bool:
        problem_before = self.problem
        try:
            stamp = Stamp.of(os.stat(self.path))
            if stamp == self._stamp:
                return self._handle_idle()
            with open_log(self.path) as file:
                self._read(file, stamp, progress)
        except OSError as error:
            self._stamp = None
            self.problem = Problem.of(self.path, error)
            return self.problem != problem_before
        except BadInputError as error:
            self.problem = Problem.of(self.path, error)
        else:
            self.publish_notice()
        self._stamp = stamp
        self.first_read = False
        return True

    def publish_notice(self) -> None:
        if self.notice:
            self.problem = Problem(self.path, self.notice, minor=True)
        elif self._ends_in_cut_record:
            self.problem = Problem(self.path, _CUT_RECORD, minor=True)
        else:
            self.problem = None

    def _handle_idle(self) -> bool:
        """Call `on_idle` if it is due. Returns whether it was."""
        if self._idle_at is None or time.monotonic() < self._idle_at:
            return False
        self._idle_at = None
        self.on_idle(self._unconsumed)
        if self.problem is None or self.problem.minor:
            self.publish_notice()
        return True

    def _read(self, file: IO[bytes], stamp: Stamp, progress: Progress) -> None:
        if self._anchors != self._read_anchors(file):
            self.read_again()
        check_store(self.store)
        self.modified = stamp.modified
        try:
            self.read_pieces(file, progress)
        finally:
            self._anchors = self._read_anchors(file)

    def read_pieces(self, file: IO[bytes], progress: Progress) -> None:
        file_size = os.fstat(file.fileno()).st_size
        from_start = not self.offset
        must_count_rows = from_start
        piece_size = PIECE_BYTES
        while not self._is_given_up():
            file.seek(self.offset)
            data = file.read(piece_size)
            if not self.format.is_binary:
                data = blank_holes(data)
            at_end = len(data) < piece_size
            used = self.consume(data, at_end=at_end) if data else 0
            self.offset += used
            if at_end:
                self.finish_read(data[used:], from_start)
                check_store(self.store)
                return
            check_store(self.store)
            if must_count_rows and self.store:
                check_rows_ahead(file.fileno(), self.row_marker)
                must_count_rows = False
            if used:
                piece_size = PIECE_BYTES
            else:
                # One record is longer than the piece.
                check_record(piece_size)
                piece_size *= 4
            progress(min(self.offset / max(file_size, 1), 1.0))

    def _is_given_up(self) -> bool:
        return self.was_found and not self.store and self.offset > self.search_bytes

    def finish_read(self, unconsumed: bytes, from_start: bool) -> None:
        # In a live file this is a record being written; in a copy, a loss.
        has_partial_record = bool(unconsumed.strip())
        self._ends_in_cut_record = (
            has_partial_record and self.first_read and self.reports_cut_record
        )
        self._unconsumed = unconsumed
        if from_start:
            self._idle_at = None
            self.on_idle(unconsumed)
        else:
            self._idle_at = time.monotonic() + _IDLE_SECONDS
            self.end_of_read()

    def _read_anchors(self, file: IO[bytes]) -> tuple[bytes, bytes]:
        """The first and the last bytes consumed, which tell growth from replacement."""
        size = min(self.offset, _ANCHOR_BYTES)
        descriptor = file.fileno()
        return os.pread(descriptor, size, 0), os.pread(descriptor, size, self.offset - size)
