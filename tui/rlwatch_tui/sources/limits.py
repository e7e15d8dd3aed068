"""Limits well above real use. Past them a file is refused, and what was read stays."""

import os

from rlwatch_tui.sources.problem import BadInputError
from rlwatch_tui.store.store import Store

MOST_ROWS = 5_000_000
MOST_METRICS = 5000
MOST_RECORD_BYTES = 16 * 1024 * 1024
# A table in JSON is parsed whole, which takes several times its size in memory.
MOST_DOCUMENT_BYTES = 256 * 1024 * 1024
MOST_UNPACKED_BYTES = 4 * 1024**3
# Files are read this much at a time, which keeps memory small and the screen responsive.
PIECE_BYTES = 256 * 1024
NOT_IN_ORDER = "its rows are not in order of step; sort them, oldest first"
_COUNTED_BYTES = 1024 * 1024


def check_store(store: Store) -> None:
    if store.is_disordered:
        # What is left of such a file is an arbitrary part of it.
        store.clear()
        raise BadInputError(NOT_IN_ORDER)
    if len(store.series) > MOST_METRICS:
        raise BadInputError(f"it has more than {MOST_METRICS:,} metrics")
    _check_rows(max(map(len, store.series.values()), default=0))


def check_rows_ahead(descriptor: int, marker: bytes) -> None:
    """Count something that each row holds once, which is a hundred times faster than reading."""
    size, rows = os.fstat(descriptor).st_size, 0
    if marker and size > MOST_ROWS * (len(marker) + 1):
        for offset in range(0, size, _COUNTED_BYTES):
            rows += os.pread(descriptor, _COUNTED_BYTES + len(marker) - 1, offset).count(marker)
            # A table's header is a line too.
            _check_rows(rows - (marker == b"\n"))


def _check_rows(rows: int) -> None:
    if rows > MOST_ROWS:
        raise BadInputError(f"it has more than {MOST_ROWS:,} rows")


def check_record(size: int) -> None:
    """Call with the bytes that were not enough to hold one record."""
    if size >= MOST_RECORD_BYTES:
        raise BadInputError(f"a record is longer than {MOST_RECORD_BYTES >> 20} MB")
