"""Where each trainer keeps a step's completions, and how to read them as columns."""

import json
import os
import re
import stat
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from rlwatch_tui.sources.completions.batch import Columns
from rlwatch_tui.sources.problem import BadInputError
from rlwatch_tui.sources.rows import as_step
from rlwatch_tui.sources.source import Stamp

_PARQUET_NAME = re.compile(r"completions_([0-9]{1,15})\.parquet")
_DUMP_NAME = re.compile(r"([0-9]{1,15})\.jsonl")
_TABLE_NAME = re.compile(r"(?:completions|generations)_([0-9]{1,15})_\w+\.table\.json")
_LINE_STEP = re.compile(rb'"(?:gen_)?step":\s*\[?\s*"?([0-9]{1,15})')
_FIRST_CELL = re.compile(rb'"columns":\s*\[\s*"step".*?"data":\s*\[\s*\[\s*"?([0-9]{1,15})', re.S)
_HEAD_BYTES = 16 * 1024
_MAX_BYTES = 512 * 1024 * 1024
# What reading a damaged table raises, in json, pyarrow or here.
DAMAGE_ERRORS = (ValueError, LookupError, TypeError, AttributeError, RuntimeError, ArithmeticError)


class Stored(NamedTuple):
    """Where one step's completions are. It compares equal for as long as they stay the same."""

    path: Path
    # Anything that changes when the completions do.
    version: object
    read: Callable[["Stored"], Columns]
    # A byte or a row, in a file that holds many steps.
    position: int = 0
    # The trainer writes an evaluation at the same step over the training batch.
    is_overwritten: bool = False
    # The trainer keeps only evaluations here.
    is_held_out: bool = False


Steps = dict[int, Stored]


def parquet_files(folder: Path) -> Steps:
    """TRL's file for each step."""
    return {
        step: Stored(path, stamp, _read_parquet, is_overwritten=True)
        for step, path, stamp in _numbered_files(folder / "completions", _PARQUET_NAME)
    }


def rollout_dumps(folders: Iterable[Path], is_held_out: bool) -> Steps:
    """verl's file for each step, from the first of the folders that has any."""
    for folder in folders:
        if files := _numbered_files(folder, _DUMP_NAME):
            return {
                step: Stored(path, stamp, _read_dump, is_held_out=is_held_out)
                for step, path, stamp in files
            }
    return {}


class AppendedLines:
    """ms-swift's one file, with a line for each step. Only new lines are looked at."""

    def __init__(self) -> None:
        self._inode = 0
        self._start_over()

    def _start_over(self) -> None:
        self._steps: Steps = {}
        self._offset = 0
        self._last_step = -1
        self.damaged_lines = 0

    def steps(self, path: Path) -> Steps:
        if not path.is_file():
            return {}
        with path.open("rb") as file:
            status = os.fstat(file.fileno())
            if self._inode != status.st_ino or self._offset > status.st_size:
                self._start_over()
            self._inode = status.st_ino
            file.seek(self._offset)
            for line in file:
                is_closed = line.rstrip().endswith(b"}")
                if not is_closed and not line.endswith(b"\n"):
                    # It is still being written.
                    break
                if is_closed and (match := _LINE_STEP.search(line)):
                    self._add_line(path, int(match[1]), len(line))
                elif line.strip():
                    self.damaged_lines += 1
                self._offset += len(line)
        return dict(self._steps)

    def _add_line(self, path: Path, step: int, length: int) -> None:
        # A second line for a step is its evaluation.
        if step != self._last_step:
            self._last_step = step
            self._steps[step] = Stored(path, (self._inode, length), _read_line, self._offset)


class WandbTables:
    """The number in a table's name counts W&B's calls, so the step is read from inside."""

    def __init__(self) -> None:
        self._steps_by_table: dict[tuple[Path, Stamp], list[int]] = {}
        # The tables that could not be read. The caller empties it before each search.
        self.damaged: list[Path] = []

    def training(self, attempts: Sequence[Path]) -> Steps:
        steps: Steps = {}
        for folder in attempts:
            files = _numbered_files(folder / "files/media/table", _TABLE_NAME)
            # In reverse, since a step's second table is its evaluation.
            for _, path, stamp in reversed(files):
                for step in self._steps_in(path, stamp, _step_of_table):
                    steps[step] = Stored(path, stamp, _read_table)
        return steps

    def validation(self, attempts: Sequence[Path]) -> Steps:
        """verl's table grows by a row each time, so the newest that can be read holds them all."""
        steps: Steps = {}
        for folder in attempts:
            files = _numbered_files(folder / "files/media/table/val", _TABLE_NAME)
            for _, path, stamp in reversed(files):
                if rows := self._steps_in(path, stamp, _steps_of_rows):
                    for row, step in enumerate(rows):
                        steps[step] = Stored(path, stamp, _read_wide_row, row, is_held_out=True)
                    break
        return steps

    def _steps_in(
        self, path: Path, stamp: Stamp, find: Callable[[Path, Stamp], list[Any]]
    ) -> list[int]:
        steps = self._steps_by_table.get((path, stamp))
        if steps is None:
            steps = []
            with suppress(OSError, BadInputError, *DAMAGE_ERRORS):
                steps = [step for step in map(as_step, find(path, stamp)) if step is not None]
            self._steps_by_table[path, stamp] = steps
        if not steps:
            self.damaged.append(path)
        return steps


def _numbered_files(folder: Path, name: re.Pattern[str]) -> list[tuple[int, Path, Stamp]]:
    """The files whose names match, in order of the number that the pattern captures."""
    files = []
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as entries:
        for entry in entries:
            match = name.fullmatch(entry.name)
            with suppress(FileNotFoundError):
                if match and stat.S_ISREG(entry.stat().st_mode):
                    files.append((int(match[1]), folder / entry.name, Stamp.of(entry.stat())))
    return sorted(files, key=lambda file: file[0])


def _check_size(size: int) -> None:
    if size > _MAX_BYTES:
        raise BadInputError(f"one step's completions take more than {_MAX_BYTES >> 20} MB")


def _read_parquet(stored: Stored) -> Any:
    from pyarrow import parquet, set_memory_pool, system_memory_pool

    # Its own pool keeps tens of megabytes for each thread that has read a file.
    set_memory_pool(system_memory_pool())
    with stored.path.open("rb") as file:
        table = parquet.ParquetFile(file)
        parts = map(table.metadata.row_group, range(table.num_row_groups))
        _check_size(sum(part.total_byte_size for part in parts))
        return table.read(use_threads=False).to_pydict()


def _read_line(stored: Stored) -> Any:
    with stored.path.open("rb") as file:
        file.seek(stored.position)
        return json.loads(file.readline(_MAX_BYTES))


def _read_dump(stored: Stored) -> Columns:
    _check_size(stored.path.stat().st_size)
    with stored.path.open("rb") as file:
        rows = [json.loads(line) for line in file if line.strip()]
    return {name: [row.get(name) for row in rows] for name in rows[0]}


@lru_cache(maxsize=1)
def _table(path: Path, _version: object) -> tuple[list[str], list[list[Any]]]:
    """A W&B table's column names and rows. `_version` is only part of the cache's key."""
    _check_size(path.stat().st_size)
    table = json.loads(path.read_bytes())
    return table["columns"], table["data"]


def _step_of_table(path: Path, stamp: Stamp) -> list[Any]:
    with path.open("rb") as file:
        match = _FIRST_CELL.search(file.read(_HEAD_BYTES))
    if match:
        return [int(match[1])]
    return _steps_of_rows(path, stamp)[:1]


def _steps_of_rows(path: Path, stamp: Stamp) -> list[Any]:
    names, rows = _table(path, stamp)
    return [int(row[names.index("step")]) for row in rows]


def _read_table(stored: Stored) -> Columns:
    names, rows = _table(stored.path, stored.version)
    return {name: [row[index] for row in rows] for index, name in enumerate(names)}


def _read_wide_row(stored: Stored) -> Columns:
    """A row of verl's validation table has `input_N`, `output_N` and `score_N` for each sample."""
    names, rows = _table(stored.path, stored.version)
    cells = dict(zip(names, rows[stored.position], strict=True))
    samples = [name.removeprefix("input_") for name in names if name.startswith("input_")]
    return {
        column: [cells[f"{column}_{sample}"] for sample in samples]
        for column in ("input", "output", "score")
    }
