"""Completions in one growing file of JSON Lines or CSV, with a record a sample or a step."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from rlwatch_tui.sources.completions.columns import (
    GENERATION_COUNTER,
    STEPS,
    Columns,
    columns_of,
    is_sample,
)
from rlwatch_tui.sources.completions.stored import (
    CSV_SUFFIX,
    DAMAGE_ERRORS,
    MAX_BYTES,
    Steps,
    Stored,
    check_size,
    delimiter_of,
    records_in,
)
from rlwatch_tui.sources.formats.csv_records import has_open_quote
from rlwatch_tui.sources.formats.labels import evaluation_prefix
from rlwatch_tui.sources.limits import MOST_RECORD_BYTES
from rlwatch_tui.sources.rows import as_step

_KINDS = ("split", "phase", "mode")
_KIND = re.compile(rb'"(?:%s)":\s*"(\w{1,20})"' % "|".join(_KINDS).encode())
# Ranks that append to one file can be this many steps apart. Further back is a resume.
_LATE_STEPS = 1
# So many records may be damaged before the first that shows what the file holds.
_RECORDS_TRIED = 5


class _Record(NamedTuple):
    step: int
    is_held_out: bool
    # It holds a whole batch, as columns.
    is_table: bool = False


class SampleFile:
    """It notes where each step's records lie. Only new records are looked at."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._is_csv = path.suffix == CSV_SUFFIX
        self._inode = 0
        self._start_over()

    def _start_over(self) -> None:
        # For training and for evaluations, where each step's runs of records start and end.
        self._spans: dict[bool, dict[int, list[tuple[int, int]]]] = {False: {}, True: {}}
        self._unended: tuple[_Record, tuple[int, int]] | None = None
        self._offset = 0
        self._header = b""
        self._delimiter = ","
        # The name of the column that counts the steps, once a sample has been seen.
        self._counter: str | None = None
        self._has_tables = False
        self.damaged_records = 0

    def steps(self, is_held_out: bool, attempt_start: int) -> Steps:
        """`attempt_start` is the first step of the latest attempt."""
        offset = 0
        if self._counter == GENERATION_COUNTER:
            offset = attempt_start if self._has_tables else 1
        by_step = dict(self._spans[is_held_out])
        if self._unended and self._unended[0].is_held_out == is_held_out:
            record, span = self._unended
            by_step[record.step] = [*by_step.get(record.step, ()), span]
        steps = {}
        for step, spans in by_step.items():
            part = (self._header, tuple(spans))
            version = (self._inode, part)
            steps[step + offset] = Stored(self.path, version, _read, part, is_held_out=is_held_out)
        return steps

    def update(self) -> None:
        with self.path.open("rb") as file:
            status = os.fstat(file.fileno())
            if self._inode != status.st_ino or self._offset > status.st_size:
                self._start_over()
            self._inode = status.st_ino
            self._unended = None
            file.seek(self._offset)
            while data := self._next_record(file):
                if not self._counter and self.damaged_records >= _RECORDS_TRIED:
                    return
                if not self._is_ended(data):
                    self._take_unended(data)
                    return
                self._take(data)
                self._offset += len(data)

    @property
    def holds_samples(self) -> bool:
        return self._counter is not None

    def _next_record(self, file: BinaryIO) -> bytes:
        """In CSV, a quoted cell can span lines."""
        data = file.readline(MAX_BYTES)
        is_open = self._is_csv and has_open_quote(data, self._delimiter)
        while is_open and len(data) < MOST_RECORD_BYTES and (line := file.readline()):
            data += line
            is_open = has_open_quote(b'"' + line, self._delimiter)
        return data

    def _is_ended(self, data: bytes) -> bool:
        is_open = (
            self._is_csv and len(data) < MOST_RECORD_BYTES and has_open_quote(data, self._delimiter)
        )
        return data.endswith(b"\n") and not is_open

    def _take(self, data: bytes) -> None:
        if self._is_csv and not self._header:
            self._header = data
            self._delimiter = delimiter_of(data)
        elif data.strip() and data != self._header:
            record = None
            with suppress(*DAMAGE_ERRORS):
                record = self._scanned(data) or self._parsed(data)
            if record:
                self._add(record, self._offset, self._offset + len(data))
            else:
                self.damaged_records += 1

    def _take_unended(self, data: bytes) -> None:
        """The last record may lack only its line end, or be half-written. It is looked at again."""
        with suppress(*DAMAGE_ERRORS):
            if record := self._parsed(data):
                self._unended = (record, (self._offset, self._offset + len(data)))

    def _scanned(self, line: bytes) -> _Record | None:
        """Finding the step in a line of JSON is far quicker than parsing it."""
        if self._header or not self._counter or not line.rstrip().endswith(b"}"):
            return None
        step = re.search(rb'"%s":\s*(\[?)\s*"?([0-9]{1,15})' % self._counter.encode(), line)
        if step is None:
            return None
        kind = _KIND.search(line)
        is_held_out = bool(kind and evaluation_prefix(kind[1].decode()))
        return _Record(int(step[2]), is_held_out, is_table=bool(step[1]))

    def _parsed(self, data: bytes) -> _Record | None:
        (record,) = records_in(self._header + data, self.path.suffix)
        names = {name.lower(): name for name in record}
        if not self._counter and is_sample(names):
            self._counter = next((names[name] for name in STEPS if name in names), None)
        value = record[self._counter or ""]
        is_table = isinstance(value, list)
        step = as_step(value[0] if is_table else value)
        kinds = (str(record[names[name]]) for name in _KINDS if name in names)
        is_held_out = any(map(evaluation_prefix, kinds))
        return None if step is None else _Record(step, is_held_out, is_table)

    def _add(self, record: _Record, start: int, end: int) -> None:
        self._has_tables = record.is_table
        by_step = self._spans[record.is_held_out]
        last_step = next(reversed(by_step), -1)
        if record.is_table and record.step == last_step:
            # A step's second table is its evaluation.
            self._spans[True][record.step] = [(start, end)]
            return
        if record.step < last_step - (0 if record.is_table else _LATE_STEPS):
            self._drop_from(record.step)
        spans = by_step.setdefault(record.step, [])
        if spans and spans[-1][1] == start:
            start = spans.pop()[0]
        spans.append((start, end))

    def _drop_from(self, first_step: int) -> None:
        """A resume has abandoned those steps."""
        for by_step in self._spans.values():
            for step in [each for each in by_step if each >= first_step]:
                del by_step[step]


def _read(stored: Stored) -> Columns:
    header, spans = stored.part
    check_size(sum(end - start for start, end in spans))
    pieces = [header]
    with stored.path.open("rb") as file:
        for start, end in spans:
            file.seek(start)
            pieces.append(file.read(end - start))
    records = records_in(b"\n".join(pieces), stored.path.suffix)
    is_table = any(isinstance(records[0].get(name), list) for name in STEPS)
    return records[0] if is_table else columns_of(records)
