"""Where one step's completions are on disk, and the reading of their records."""

import csv
import io
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from rlwatch_tui.sources.completions.columns import Columns, is_text_column
from rlwatch_tui.sources.formats.csv_records import DELIMITERS
from rlwatch_tui.sources.problem import BadInputError
from rlwatch_tui.sources.rows import as_number
from rlwatch_tui.trainers.trainer import Records

CSV_SUFFIX = ".csv"
PARQUET_SUFFIX = ".parquet"
MAX_BYTES = 512 * 1024 * 1024
# What reading a damaged table raises, in json, csv, pyarrow or here.
DAMAGE_ERRORS = (
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    RuntimeError,
    ArithmeticError,
    csv.Error,
)


class Stored(NamedTuple):
    """It compares equal for as long as the completions stay the same."""

    path: Path
    # Anything that changes when the completions do.
    version: object
    read: Callable[["Stored"], Columns]
    # Tells `read` which part of the path holds the step.
    part: Any = None
    # The trainer writes an evaluation at the same step over the training batch.
    is_overwritten: bool = False
    # The trainer keeps only evaluations here.
    is_held_out: bool = False
    # When it was written, if it has files of its own.
    modified: float | None = None


Steps = dict[int, Stored]


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise BadInputError(f"one step's completions take more than {MAX_BYTES >> 20} MB")


def delimiter_of(table: bytes) -> str:
    """The one that its header uses most."""
    header = io.BytesIO(table).readline()
    return max(DELIMITERS, key=lambda delimiter: header.count(delimiter.encode()))


def records_in(data: bytes, suffix: str) -> Records:
    """Of JSON Lines, or of CSV with its header."""
    text = data.decode("utf-8-sig", errors="replace")
    if suffix != CSV_SUFFIX:
        return [json.loads(line) for line in text.split("\n") if line.strip()]
    csv.field_size_limit(MAX_BYTES)
    lines = io.StringIO(text, newline="")
    rows = csv.DictReader(lines, delimiter=delimiter_of(data), skipinitialspace=True)
    return [{name.strip(): _cell(name, cell) for name, cell in row.items()} for row in rows]


def _cell(name: str, cell: str | None) -> object:
    """CSV has only text, and an answer like `42` must stay text."""
    if is_text_column(name):
        return cell
    number = as_number(cell)
    return (cell or None) if number is None else number


def parquet_columns(path: Path) -> Any:
    from pyarrow import parquet, set_memory_pool, system_memory_pool

    # Its own pool keeps tens of megabytes for each thread that has read a file.
    set_memory_pool(system_memory_pool())
    with path.open("rb") as file:
        table = parquet.ParquetFile(file)
        parts = map(table.metadata.row_group, range(table.num_row_groups))
        check_size(sum(part.total_byte_size for part in parts))
        return table.read(use_threads=False).to_pydict()
