"""Completions in a file or a folder for each step, as the trainers' files declare them."""

import os
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from rlwatch_tui.sources.completions.columns import Columns, columns_of, records_of
from rlwatch_tui.sources.completions.stored import (
    PARQUET_SUFFIX,
    Steps,
    Stored,
    check_size,
    parquet_columns,
    records_in,
)
from rlwatch_tui.sources.find.rollouts import Listings, step_entries
from rlwatch_tui.sources.source import Stamp
from rlwatch_tui.trainers.trainer import RolloutLayout

# So many of the latest steps' folders may still be written to.
_OPEN_STEPS = 4

_Files = tuple[tuple[Path, Stamp], ...]


class StepFiles:
    def __init__(self) -> None:
        # The files in the folders of earlier steps, of which a long run has very many.
        self._settled: dict[tuple[Path, str], tuple[Stamp, _Files]] = {}

    def steps(
        self, folder: Path, layout: RolloutLayout, is_held_out: bool, listings: Listings
    ) -> Steps:
        entries, rest = step_entries(folder, layout, listings)
        steps = {}
        for index, (step, path) in enumerate(entries):
            is_open = index >= len(entries) - _OPEN_STEPS
            with suppress(FileNotFoundError):
                if files := self._files(path, rest, is_open):
                    steps[step] = Stored(
                        files[0][0] if len(files) == 1 else path,
                        files,
                        _read,
                        (layout, files),
                        layout.is_overwritten,
                        is_held_out,
                        max(stamp.modified for _, stamp in files),
                    )
        return steps

    def _files(self, path: Path, rest: Sequence[str], is_open: bool) -> _Files:
        if not rest:
            return tuple(_files_under(path, rest))
        key = (path, "/".join(rest))
        stamp = Stamp.of(os.stat(path))
        if is_open or key not in self._settled or self._settled[key][0] != stamp:
            self._settled[key] = (stamp, tuple(_files_under(path, rest)))
        return self._settled[key][1]


def _files_under(path: Path, parts: Sequence[str]) -> Iterator[tuple[Path, Stamp]]:
    status = os.stat(path)
    if not parts and stat.S_ISREG(status.st_mode):
        yield path, Stamp.of(status)
    elif parts and stat.S_ISDIR(status.st_mode):
        for name in sorted(os.listdir(path)):
            if re.fullmatch(parts[0], name):
                yield from _files_under(path / name, parts[1:])


def _read(stored: Stored) -> Columns:
    layout, files = stored.part
    check_size(sum(stamp.size for _, stamp in files))
    if stored.path.suffix == PARQUET_SUFFIX:
        columns: Columns = parquet_columns(stored.path)
        if layout.samples is None:
            return columns
        records = records_of(columns)
    else:
        records = [each for path, _ in files for each in records_in(path.read_bytes(), path.suffix)]
    return columns_of(layout.samples(records) if layout.samples else records)
