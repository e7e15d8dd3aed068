"""A JSON document that holds a table, and is written anew each time that it grows."""

import json
import os
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from rlwatch_tui.sources.formats.format import Exactness, Format
from rlwatch_tui.sources.formats.json_shapes import JsonTable, Row
from rlwatch_tui.sources.formats.labels import (
    LABEL_COLUMNS,
    RUN_COLUMN_NAME,
    RUN_COLUMNS,
    RunNames,
    labelled_record,
)
from rlwatch_tui.sources.formats.opening import open_log
from rlwatch_tui.sources.formats.records import to_record
from rlwatch_tui.sources.formats.state_json import parse_document
from rlwatch_tui.sources.formats.tabular import TabularSource
from rlwatch_tui.sources.limits import MOST_DOCUMENT_BYTES, MOST_RECORD_BYTES, check_store
from rlwatch_tui.sources.problem import BadInputError, Problem
from rlwatch_tui.sources.rows import json_object
from rlwatch_tui.sources.source import Progress, Stamp
from rlwatch_tui.store.store import Store
from rlwatch_tui.text.formatting import count, plain
from rlwatch_tui.text.patterns import pattern
from rlwatch_tui.trainers.counters import counter_rank
from rlwatch_tui.trainers.keys import EPOCH_KEY, is_known

# A list of numbers or of rows under a key, or something under a key that ends in a number.
_HOLDS_A_TABLE = pattern(rb'"\s*:\s*\[\s*(?:"?[-0-9]|[{\[]|null|NaN)|[0-9]"\s*:\s*[-0-9{nN]')
_KEY = pattern(rb'"([^"\\]{1,200})"\s*:')
_BETWEEN_ROWS = pattern(r"[\s,]*")
_OPENING_BYTES = 64 * 1024
_ROWS_PER_BATCH = 2000


class JsonTableSource(TabularSource):
    format = Format(
        "json",
        Exactness.UNKNOWN,
        file_names=r".+\.json",
        collection_names=r".+\.json",
        delay=5,
        is_general=True,
        only_at_saves=True,
    )

    @staticmethod
    def recognises(head: bytes) -> bool:
        text = head.removeprefix(b"\xef\xbb\xbf").strip()
        if text.startswith(b"["):
            return _is_table(_opening_rows(text))
        if not text.startswith(b"{") or b'"log_history"' in text[:_OPENING_BYTES]:
            return False
        first_line, _, rest = text.partition(b"\n")
        whole = json_object(first_line)
        if whole is None:
            is_json_lines = b"\n{" in text
            return not is_json_lines and bool(_HOLDS_A_TABLE.search(text))
        return not rest and to_record(whole).step is None and bool(JsonTable(whole).rows)

    @staticmethod
    def holds_a_whole_run(head: bytes) -> bool:
        keys = _keys_in(head)
        return any(map(is_known, keys)) and any(counter_rank(key) or key.isdigit() for key in keys)

    @classmethod
    def runs_in(cls, path: Path, head: bytes) -> list[str]:
        may_be_several = RUN_COLUMN_NAME.search(head) or not head.lstrip().startswith(b"[")
        if may_be_several and any(map(is_known, _keys_in(head))):
            return _run_names(path, Stamp.of(os.stat(path)))
        return []

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._read_stamp: Stamp | None = None

    def consume(self, data: bytes, at_end: bool) -> int:
        raise NotImplementedError("a document is parsed whole, not from end to end")

    def read_new(self, progress: Progress) -> bool:
        problem_before = self.problem
        try:
            stamp = Stamp.of(os.stat(self.path))
            if stamp == self._read_stamp:
                return False
            self.modified = stamp.modified
            self._read_document(stamp, progress)
        except OSError as error:
            self.problem = Problem.of(self.path, error)
            return self.problem != problem_before
        except BadInputError as error:
            self.problem = Problem.of(self.path, error)
        self._read_stamp = stamp
        return True

    def _read_document(self, stamp: Stamp, progress: Progress) -> None:
        if self.was_found and stamp.size > MOST_RECORD_BYTES and not self._may_be_a_log():
            return
        table, is_whole = _shared_table(self.path, stamp) if self.part else _table_in(self.path)
        if table.rows and (is_whole or not self.store):
            rows = table.rows
            if self.part:
                runs = _rows_by_run(self.path, stamp)
                rows = runs[self.choose_part(list(runs))]
            self._replace_rows(rows, progress)
            self.notice = _caveat(table)
            self.is_doubtful = self.is_doubtful or table.is_numbered
        self.publish_notice()
        if not is_whole:
            self.problem = Problem(self.path, f"the file is cut short {self.place}", cut_short=True)
        elif not table.rows:
            raise BadInputError("JSON of another shape: no log_history list, and no table of steps")

    def _may_be_a_log(self) -> bool:
        """A data set in the run's folder can be large, so only its start is looked at."""
        with open_log(self.path, unpack_limit=_OPENING_BYTES) as file:
            keys = _keys_in(file.read(_OPENING_BYTES))
        return any(is_known(key) or counter_rank(key) for key in keys)

    def _replace_rows(self, rows: list[Row], progress: Progress) -> None:
        held = self.store
        before = held.view()
        self.store = Store()
        self.times.cut(0)
        self.left_out.clear()
        self.restart()
        try:
            for start in range(0, len(rows), _ROWS_PER_BATCH):
                for row in map(dict, rows[start : start + _ROWS_PER_BATCH]):
                    if self.is_wanted(row):
                        self.take(labelled_record(row))
                check_store(self.store)
                progress(start / len(rows))
            self.on_idle(b"")
            held.replace(self.store)
            held.restarts = self.store.restarts
            held.abandoned = self.store.abandoned
        finally:
            self.store = held
        if before and held.view().first_difference(before) < (before.last_step or 0):
            self.rereads += 1


def _caveat(table: JsonTable) -> str | None:
    caveats = []
    if table.is_numbered:
        caveats.append("steps are estimated (one a row): no column counts them")
    if table.uneven_columns:
        name, *others = table.uneven_columns
        name = plain(name)
        if others:
            name += f" and {count(len(others), 'other column')}"
        caveats.append(f"left out {name}, for not having one value a step")
    return "; ".join(caveats) or None


def _keys_in(head: bytes) -> set[str]:
    return {key.decode(errors="replace") for key in _KEY.findall(head[:_OPENING_BYTES])}


def _opening_rows(text: bytes, limit: int = _OPENING_BYTES) -> list[Any]:
    """The whole items at the start of an array."""
    opening = text[:limit].decode("utf-8-sig", errors="replace")
    decode = json.JSONDecoder().raw_decode
    rows = []
    end = opening.index("[") + 1
    with suppress(ValueError, RecursionError):
        while gap := _BETWEEN_ROWS.match(opening, end):
            row, end = decode(opening, gap.end())
            rows.append(row)
    return rows


def _is_table(rows: list[Any]) -> bool:
    """Whether the rows have steps, and are not those of a trainer's `log_history`."""
    rows = [row for row in rows if isinstance(row, dict)]
    keys = {key for row in rows for key in row}
    counters = set(filter(counter_rank, keys))
    has_labels = not keys.isdisjoint({*LABEL_COLUMNS, *RUN_COLUMNS, "rank"})
    epochs = [row[EPOCH_KEY] for row in rows if isinstance(row.get(EPOCH_KEY), (int, float))]
    has_whole_epochs = bool(epochs) and all(epoch % 1 == 0 for epoch in epochs)
    return bool(counters) and (counters != {"step"} or has_labels or has_whole_epochs)


def _table_in(path: Path) -> tuple[JsonTable, bool]:
    """The table, and whether the file is whole. Of a cut array, the rows before the cut."""
    with open_log(path) as file:
        if os.fstat(file.fileno()).st_size > MOST_DOCUMENT_BYTES:
            size = f"{MOST_DOCUMENT_BYTES >> 20} MB"
            raise BadInputError(f"a table in JSON may take {size}; write JSON Lines instead")
        data = file.read()
    document = parse_document(data)
    if document is None and data.lstrip().startswith(b"["):
        return JsonTable(_opening_rows(data, len(data))), False
    return JsonTable(document), document is not None


@lru_cache(maxsize=1)
def _shared_table(path: Path, _stamp: Stamp) -> tuple[JsonTable, bool]:
    """The runs of one file are read one after another, and parse it only once."""
    return _table_in(path)


@lru_cache(maxsize=1)
def _rows_by_run(path: Path, stamp: Stamp) -> dict[str, list[Row]]:
    return _grouped(_shared_table(path, stamp)[0].rows)


@lru_cache(maxsize=1024)
def _run_names(path: Path, _stamp: Stamp) -> list[str]:
    return list(_grouped(_table_in(path)[0].rows))


def _grouped(rows: list[Row]) -> dict[str, list[Row]]:
    names = RunNames()
    runs: dict[str, list[Row]] = {}
    for row in map(dict, rows):
        if name := names.follow(row):
            runs.setdefault(name, []).append(row)
    return runs
