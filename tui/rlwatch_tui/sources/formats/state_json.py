"""Parsing `trainer_state.json` piece by piece, from any row on.

The file holds the whole history at every save. Parsing it in pieces keeps memory small and
the screen responsive, yields the rows before a cut, and lets a later save be read from where
the last one ended.
"""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any, NamedTuple

from rlwatch_tui.sources.limits import (
    MOST_RECORD_BYTES,
    PIECE_BYTES,
    check_record,
    check_rows_ahead,
)
from rlwatch_tui.sources.problem import NOT_TEXT, BadInputError
from rlwatch_tui.sources.source import Progress
from rlwatch_tui.text.patterns import pattern

_ANCHOR_BYTES = 4096
_BOM = b"\xef\xbb\xbf"

_HISTORY_START = pattern(rb'\A\s*\[|"log_history"\s*:\s*\[')
# A web page's table view wraps each line in bars. No JSON string spans lines, so these are
# never content.
_TABLE_BAR = pattern(rb"^\||\|(?=[ \t\r]*$)", re.MULTILINE)
_BETWEEN_ROWS = pattern(r"[\s,]*")
# What may follow the place where the JSON parser gave up, if the text merely ends there.
_UNFINISHED_TOKEN = pattern(r'\s*(?:"(?:[^"\\]|\\.)*\\?|[\w.+-]*)\s*')
_DECODER = json.JSONDecoder()


class Bookmark(NamedTuple):
    """How far a history was read, counted from its start: the header's length varies."""

    length: int = 0
    # The two ends of what was read, which tell whether a later file has the same history.
    first_bytes: bytes = b""
    last_bytes: bytes = b""


class StateFile:
    """One open state file, or a bare `log_history` array."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._size = os.fstat(file.fileno()).st_size
        opening = file.read(PIECE_BYTES)
        if opening.startswith(_BOM):
            opening = opening.replace(_BOM, b"\n" * len(_BOM), 1)
        self._has_table_bars = opening.lstrip().startswith(b"|")
        opening = self._blank_table_bars(opening)
        match = _HISTORY_START.search(opening)
        # The bytes up to the history's `[`, and how far past them reading has come.
        self._head = opening[: match.end()] if match else b""
        self._position = 0
        self.has_history = match is not None
        self.is_complete = False
        # The fields before and after the history.
        self.header: dict[str, Any] = {}
        if not match:
            _reject_unless_unfinished(opening, is_whole_file=self._size <= PIECE_BYTES)
        elif self._head.strip() != b"[" and not self._read_header(b"}"):
            raise BadInputError("JSON of another shape: log_history is not at the top level")

    def resume(self, bookmark: Bookmark) -> bool:
        """Skip the rows read before, if this history begins with the same ones."""
        if self._bookmark_at(bookmark.length) != bookmark:
            return False
        self._position = bookmark.length
        return True

    def check_rows_ahead(self) -> None:
        check_rows_ahead(self._file.fileno(), b'"step"')

    def bookmark(self) -> Bookmark:
        return self._bookmark_at(self._position)

    def records(self, progress: Progress) -> Iterator[list[object]]:
        """The rows not yet read, in batches. At the end, `is_complete` is set."""
        piece_size = PIECE_BYTES
        while self.has_history:
            raw = self._read(self._position, piece_size)
            piece = self._blank_table_bars(raw)
            records, used, closed = self._parse(piece, more_follows=len(raw) == piece_size)
            self._position += used
            yield records
            if closed:
                tail = self._blank_table_bars(self._read(self._position, MOST_RECORD_BYTES))
                self.is_complete = self._read_header(tail.partition(b"]")[2])
                return
            if len(raw) < piece_size and not used:
                return
            if used:
                piece_size = PIECE_BYTES
            else:
                # One row is longer than the piece.
                check_record(piece_size)
                piece_size *= 4
            progress(min((len(self._head) + self._position) / self._size, 1.0))

    def _parse(self, piece: bytes, more_follows: bool) -> tuple[list[object], int, bool]:
        """The whole rows in a piece, the bytes that they take, and if the history ends there."""
        used = piece.rfind(b"}") + 1
        if used and more_follows:
            with suppress(ValueError, RecursionError):
                rows = piece[:used].lstrip(b", \t\r\n")
                return json.loads(b"[" + rows + b"]"), used, False
        return self._parse_one_by_one(piece)

    def _parse_one_by_one(self, piece: bytes) -> tuple[list[object], int, bool]:
        text = piece.decode(errors="surrogateescape")
        records: list[object] = []
        end = 0
        while True:
            gap = _BETWEEN_ROWS.match(text, end)
            start = gap.end() if gap else end
            closed = text.startswith("]", start)
            if closed:
                break
            try:
                record, end = _DECODER.raw_decode(text, start)
            except (ValueError, RecursionError) as error:
                # Rows before the damage are handed over first; the next piece starts at it.
                if not records and not _is_unfinished(error):
                    raise self._damage(error) from None
                break
            records.append(record)
        used = len(text[:end].encode(errors="surrogateescape"))
        return records, used, closed

    def _read_header(self, tail: bytes) -> bool:
        """Parse the fields around the history. Returns whether they are whole."""
        text = (self._head + b"]" + tail).decode(errors="replace")
        try:
            document = json.loads(text)
        except (ValueError, RecursionError) as error:
            if _is_unfinished(error):
                return False
            raise BadInputError(f"invalid JSON: {_reason(error)}") from None
        self.header = document if isinstance(document, dict) else {}
        return True

    def _damage(self, error: Exception) -> BadInputError:
        offset = len(self._head) + self._position + getattr(error, "pos", 0)
        return BadInputError(f"invalid JSON near byte {offset:,}: {_reason(error)}")

    def _bookmark_at(self, length: int) -> Bookmark:
        anchor = min(length, _ANCHOR_BYTES)
        return Bookmark(length, self._read(0, anchor), self._read(length - anchor, anchor))

    def _read(self, offset: int, size: int) -> bytes:
        self._file.seek(len(self._head) + offset)
        return self._file.read(size)

    def _blank_table_bars(self, data: bytes) -> bytes:
        # Blanked, not removed, so that offsets stay those of the file.
        return _TABLE_BAR.sub(b" ", data) if self._has_table_bars else data


def parse_document(data: bytes) -> object:
    """A whole JSON document; None if it is cut short."""
    try:
        return json.loads(data.decode("utf-8-sig", errors="replace"))
    except (ValueError, RecursionError) as error:
        if _is_unfinished(error):
            return None
        raise BadInputError(f"invalid JSON: {_reason(error)}") from None


def _is_unfinished(error: Exception) -> bool:
    """Whether parsing failed only because the text ends too soon."""
    if not isinstance(error, json.JSONDecodeError):
        return False
    if _UNFINISHED_TOKEN.fullmatch(error.doc, error.pos):
        return True
    return error.msg.startswith("Invalid \\uXXXX")


def _reason(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "nested too deeply"
    return str(getattr(error, "msg", error)).removesuffix(" at").lower()


def _reject_unless_unfinished(opening: bytes, is_whole_file: bool) -> None:
    """Raise for a file with no history, unless it may be a state file cut in its header."""
    if b"\0" in opening:
        raise BadInputError(NOT_TEXT)
    text = opening.decode(errors="replace").strip()
    if text and not text.startswith("{"):
        raise BadInputError("not JSON")
    try:
        json.loads(text)
    except (ValueError, RecursionError) as error:
        if not _is_unfinished(error):
            raise BadInputError(f"invalid JSON: {_reason(error)}") from None
        if is_whole_file:
            return
    raise BadInputError("JSON of another shape: no log_history list")
