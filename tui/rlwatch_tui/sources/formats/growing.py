"""The base of readers whose file grows at its end."""

import os
from abc import abstractmethod
from pathlib import Path
from typing import BinaryIO

from rlwatch_tui.sources.limits import PIECE_BYTES, check_record, check_store
from rlwatch_tui.sources.problem import BadInputError, Problem
from rlwatch_tui.sources.source import Progress, Source, Stamp

_ANCHOR_BYTES = 512
_TORN = "the last record has no ending, so it may be cut short"


class GrowingSource(Source):
    """Hands `consume` the bytes that are new, and starts over if the file is replaced.

    Starting over keeps the rows read: new rows replace them only from the step they go back to.
    """

    # A file on trial that has given no row in this many bytes is left alone.
    search_bytes = 1024 * 1024
    # Whether it is worth a notice if the file ends within a record.
    tears = True

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._stamp: Stamp | None = None
        self._offset = 0
        self._torn = False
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
            self.written_at = self.modified
            if seconds is not None and step == self.store.last_step:
                self.times.put(step, seconds)

    def read_again(self) -> None:
        self._stamp, self._offset, self._anchors = None, 0, (b"", b"")
        self.notice = None
        self.restart()

    def poll(self, progress: Progress) -> bool:
        before = self.problem
        try:
            stamp = Stamp.of(os.stat(self.path))
            if stamp == self._stamp:
                return False
            with self.path.open("rb") as file:
                self._read(file, stamp, progress)
        except OSError as error:
            self._stamp, self.problem = None, Problem.of(self.path, error)
            return self.problem != before
        except BadInputError as error:
            self.problem = Problem.of(self.path, error)
        else:
            notice = self.notice or (_TORN if self._torn else None)
            self.problem = Problem(self.path, notice, minor=True) if notice else None
        self._stamp, self.first_read = stamp, False
        return True

    def _read(self, file: BinaryIO, stamp: Stamp, progress: Progress) -> None:
        if self._anchors != self._read_anchors(file):
            self.read_again()
        check_store(self.store)
        self.modified, want = stamp.modified, PIECE_BYTES
        try:
            while not (self.was_found and not self.store and self._offset > self.search_bytes):
                file.seek(self._offset)
                data = file.read(want)
                used = self.consume(data, at_end=len(data) < want) if data else 0
                self._offset += used
                check_store(self.store)
                if len(data) < want:
                    # In a live file this is a record being written; in a copy, a loss.
                    self._torn = self.first_read and self.tears and bool(data[used:].strip())
                    return
                check_record(0 if used else want)
                want = PIECE_BYTES if used else want * 4
                progress(min(self._offset / max(stamp.size, 1), 1.0))
        finally:
            self._anchors = self._read_anchors(file)

    def _read_anchors(self, file: BinaryIO) -> tuple[bytes, bytes]:
        """The first and the last bytes consumed, which tell growth from replacement."""
        size, descriptor = min(self._offset, _ANCHOR_BYTES), file.fileno()
        return os.pread(descriptor, size, 0), os.pread(descriptor, size, self._offset - size)
