"""The base of readers of text with one row a line, in which a column may name several runs."""

from abc import abstractmethod
from functools import lru_cache
from pathlib import Path
from typing import IO

from rlwatch_tui.sources.formats.labels import RUN_COLUMN_NAME
from rlwatch_tui.sources.formats.opening import blank_holes
from rlwatch_tui.sources.formats.run_index import EVERY_RUN, RunIndex
from rlwatch_tui.sources.formats.tabular import TabularSource
from rlwatch_tui.sources.limits import PIECE_BYTES, check_store
from rlwatch_tui.sources.problem import BadInputError
from rlwatch_tui.sources.source import Progress


class TextTableSource(TabularSource):
    # Set for the reader that only notes which run each line is of.
    _index: RunIndex | None = None

    @classmethod
    def runs_in(cls, path: Path, head: bytes) -> list[str]:
        if not RUN_COLUMN_NAME.search(head):
            return []
        return _index_of(cls, path).runs(lambda _: None)

    @abstractmethod
    def take_line(self, line: bytes) -> None:
        """Take one record, which ends with its newline if it has one."""

    def restart(self) -> None:
        super().restart()
        self.line_number = 0
        self._is_header = False
        if self._index:
            self._index.clear()

    @property
    def line(self) -> int | None:
        """For a notice. It is unknown to the reader of one run among several."""
        return None if self.part else self.line_number

    def read_line(self, line: bytes, start: int) -> None:
        """`start` is where the line begins, counted from the bytes consumed so far."""
        self._is_header = False
        self.take_line(line)
        self.skip_line(line, start)

    def skip_line(self, line: bytes, start: int) -> None:
        """Pass over a line that has been taken."""
        if self._index:
            run = EVERY_RUN if self._is_header else self.run_names.current or EVERY_RUN
            self._index.note(run, self.offset + start, self.offset + start + len(line))

    def note_header(self) -> None:
        self._is_header = True

    def is_wanted(self, fields: dict[str, object]) -> bool:
        if self._index:
            self.run_names.follow(fields)
            return False
        return super().is_wanted(fields)

    def read_pieces(self, file: IO[bytes], progress: Progress) -> None:
        runs = _index_of(type(self), self.path).runs(progress) if self.part else []
        if not runs:
            super().read_pieces(file, progress)
            self._require_runs()
            return
        from_start = not self.offset
        run = self.choose_part(runs)
        rest = b""
        for start, end in _index_of(type(self), self.path).stretches(run, self.offset):
            self.offset = start
            rest = b""
            file.seek(start)
            while piece := file.read(min(PIECE_BYTES, end - self.offset - len(rest))):
                data = blank_holes(rest + piece)
                used = self.consume(data, at_end=self.offset + len(data) == end)
                self.offset += used
                rest = data[used:]
                check_store(self.store)
                progress(0)
        self.finish_read(rest, from_start)

    @property
    def names_runs_in_headings(self) -> bool:
        return False

    def _require_runs(self) -> None:
        if self.part and not self.names_runs_in_headings:
            self.store.clear()
            self.written_at = None
            raise BadInputError(f"it has no run named {self.part}")


@lru_cache(maxsize=1024)
def _index_of(reader: type[TextTableSource], path: Path) -> RunIndex:
    source = reader(path)
    source._index = RunIndex(source)
    return source._index
