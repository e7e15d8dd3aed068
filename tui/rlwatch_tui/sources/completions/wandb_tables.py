"""Completions in the tables that W&B keeps in its run folder."""

import json
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from rlwatch_tui.sources.completions.columns import Columns
from rlwatch_tui.sources.completions.stored import DAMAGE_ERRORS, Steps, Stored, check_size
from rlwatch_tui.sources.problem import BadInputError
from rlwatch_tui.sources.rows import as_step
from rlwatch_tui.sources.source import Stamp
from rlwatch_tui.text.patterns import pattern

_TABLE_NAME = pattern(r"(?:completions|generations)_([0-9]{1,15})_\w+\.table\.json")
_FIRST_CELL = pattern(rb'"columns":\s*\[\s*"step".*?"data":\s*\[\s*\[\s*"?([0-9]{1,15})', re.S)
_HEAD_BYTES = 16 * 1024


class WandbTables:
    """The number in a table's name counts W&B's calls, so the step is read from inside."""

    def __init__(self) -> None:
        self._steps_by_table: dict[tuple[Path, Stamp], list[int]] = {}
        # The tables that could not be read. The caller empties it before each search.
        self.damaged: list[Path] = []

    def training(self, attempts: Sequence[Path]) -> Steps:
        steps: Steps = {}
        for folder in attempts:
            files = _tables_in(folder / "files/media/table")
            # In reverse, since a step's second table is its evaluation.
            for _, path, stamp in reversed(files):
                for step in self._steps_in(path, stamp, _step_of_table):
                    steps[step] = Stored(path, stamp, _read_table)
        return steps

    def validation(self, attempts: Sequence[Path]) -> Steps:
        """verl's table grows by a row each time, so the newest that can be read holds them all."""
        steps: Steps = {}
        for folder in attempts:
            files = _tables_in(folder / "files/media/table/val")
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


def _tables_in(folder: Path) -> list[tuple[int, Path, Stamp]]:
    """In order of the number in their names."""
    files = []
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as entries:
        for entry in entries:
            match = _TABLE_NAME.fullmatch(entry.name)
            with suppress(FileNotFoundError):
                if match and entry.is_file():
                    files.append((int(match[1]), folder / entry.name, Stamp.of(entry.stat())))
    return sorted(files, key=lambda file: file[0])


@lru_cache(maxsize=1)
def _table(path: Path, _version: object) -> tuple[list[str], list[list[Any]]]:
    """A W&B table's column names and rows. `_version` is only part of the cache's key."""
    check_size(path.stat().st_size)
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
    cells = dict(zip(names, rows[stored.part], strict=True))
    samples = [name.removeprefix("input_") for name in names if name.startswith("input_")]
    return {
        column: [cells[f"{column}_{sample}"] for sample in samples]
        for column in ("input", "output", "score")
    }
