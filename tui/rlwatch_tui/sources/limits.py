"""Limits well above real use. Past them a file is refused, and what was read stays."""

from rlwatch_tui.sources.problem import BadInputError
from rlwatch_tui.store.store import Store

MOST_ROWS = 5_000_000
MOST_METRICS = 5000
MOST_RECORD_BYTES = 16 * 1024 * 1024
# Files are read this much at a time, which keeps memory small and the screen responsive.
PIECE_BYTES = 256 * 1024


def check_store(store: Store) -> None:
    if store.is_disordered:
        # What is left of such a file is an arbitrary part of it.
        store.clear()
        raise BadInputError("its rows are not in order of step; sort them, oldest first")
    if len(store.series) > MOST_METRICS:
        raise BadInputError(f"it has more than {MOST_METRICS:,} metrics")
    if max(map(len, store.series.values()), default=0) > MOST_ROWS:
        raise BadInputError(f"it has more than {MOST_ROWS:,} rows")


def check_record(size: int) -> None:
    """Call with the bytes that were not enough to hold one record."""
    if size >= MOST_RECORD_BYTES:
        raise BadInputError(f"a record is longer than {MOST_RECORD_BYTES >> 20} MB")
