"""The rows in a JSON document: a list of rows, rows keyed by step, columns, or points by key."""

from collections.abc import Mapping
from typing import Any, TypeGuard

from rlwatch_tui.sources.formats.labels import RUN_COLUMNS, VALUE_COLUMN, evaluation_prefix
from rlwatch_tui.sources.formats.records import to_record
from rlwatch_tui.sources.rows import as_step
from rlwatch_tui.text.patterns import pattern
from rlwatch_tui.trainers.counters import counter_rank, is_evaluation_counter
from rlwatch_tui.trainers.keys import is_known
from rlwatch_tui.trainers.spelling import state_name

Row = dict[str, Any]

_STEP_KEY = pattern(r"(?:[a-z_]*(?:step|iter|iteration)[ _-]?)?([0-9]{1,15})")


class JsonTable:
    def __init__(self, document: object) -> None:
        # The columns that have no value for each step, so that their steps are unknown.
        self.uneven_columns: list[str] = []
        # The table names no steps, so its rows are numbered.
        self.is_numbered = False
        self.rows = self._rows_of(document)
        if not self.rows and isinstance(document, dict):
            self.rows = self._rows_under_keys(document)

    def _rows_of(self, table: object) -> list[Row]:
        if isinstance(table, list):
            rows = [row for row in table if isinstance(row, dict)]
            return rows if any(map(_has_step, rows)) else []
        if not isinstance(table, dict):
            return []
        headings = table.get("columns")
        if isinstance(headings, list) and isinstance(table.get("data"), list):
            lines = (line for line in table["data"] if isinstance(line, list))
            return self._rows_of([dict(zip(map(str, headings), x, strict=False)) for x in lines])
        return (
            _keyed_rows(table)
            or _keyed_rows(_transposed(table))
            or _rows_of_points(table)
            or self._column_rows(table)
        )

    def _column_rows(self, table: Mapping[str, object]) -> list[Row]:
        columns = {_singular(key): column for key, column in table.items() if _is_column(column)}
        ranks = {key: rank for key in columns if (rank := counter_rank(state_name(key)))}
        counters = sorted(ranks, key=ranks.__getitem__)
        if counters:
            length = len(columns[counters[0]])
        elif known := [len(columns[key]) for key in columns if is_known(key)]:
            length = max(known)
            columns["step"] = list(range(1, length + 1))
            self.is_numbered = True
        else:
            return []
        rows = _pop_rows(columns, length)
        for counter in filter(is_evaluation_counter, counters):
            if counter in columns:
                steps = columns.pop(counter)
                held_out = zip(steps, _pop_rows(columns, len(steps)), strict=False)
                rows += [{**row, "step": step, "split": "eval"} for step, row in held_out]
        self.uneven_columns += columns
        return rows

    def _rows_under_keys(self, document: Mapping[str, object]) -> list[Row]:
        """Tables of the same keys are of several runs. Others are parts of one, like `eval`."""
        tables = {name: rows for name, each in document.items() if (rows := self._rows_of(each))}
        training = [name for name in tables if not evaluation_prefix(name)]
        shapes = {frozenset(tables[name][0]) for name in training}
        if len(training) > 1 and len(shapes) == 1:
            return [{RUN_COLUMNS[0]: name, **row} for name in tables for row in tables[name]]
        rows = []
        for name, table in tables.items():
            label = {} if name in training else {"split": name}
            rows += [{**row, **label} for row in table]
        if len(training) > 1:
            rows.sort(key=lambda row: to_record(row).step or 0)
        return rows


def _singular(column: str) -> str:
    """A column of counters may be named in the plural, like `iterations` or `eval_steps`."""
    singular = column.removesuffix("s")
    is_plural = counter_rank(state_name(singular)) and not counter_rank(state_name(column))
    return singular if is_plural else column


def _pop_rows(columns: dict[str, list[object]], length: int) -> list[Row]:
    """Remove the columns of this length, and return them as rows."""
    even = {key: columns.pop(key) for key in list(columns) if len(columns[key]) == length}
    return [dict(zip(even, line, strict=True)) for line in zip(*even.values(), strict=True)]


def _rows_of_points(table: Mapping[str, object]) -> list[Row]:
    """Each metric has a list of `[step, value]`, or of objects with those two keys."""
    rows: dict[int, Row] = {}
    for name, points in table.items():
        pairs = list(map(_step_and_value, points)) if isinstance(points, list) else []
        if all(pairs):
            for step, value in filter(None, pairs):
                rows.setdefault(step, {"step": step})[name] = value
    has_metrics = any(is_known(key) for key in set().union(*rows.values()))
    return [rows[step] for step in sorted(rows)] if has_metrics else []


def _step_and_value(point: object) -> tuple[int, object] | None:
    if isinstance(point, dict) and VALUE_COLUMN in point and len(point) == 2:
        point = [point.get("step"), point[VALUE_COLUMN]]
    if isinstance(point, list) and len(point) == 2 and (step := as_step(point[0])) is not None:
        return step, point[1]
    return None


def _has_step(row: Row) -> bool:
    return to_record(row).step is not None


def _is_column(value: Any) -> TypeGuard[list[object]]:
    is_list = isinstance(value, list) and bool(value)
    return is_list and not any(isinstance(each, (list, dict)) for each in value)


def _keyed_rows(table: Mapping[str, object]) -> list[Row]:
    """A row's own counter goes before its key, which may be a mere index."""
    keyed = []
    for key, row in table.items():
        if isinstance(row, dict) and (match := _STEP_KEY.fullmatch(key)):
            keyed.append((int(match[1]), row))
    keyed.sort(key=lambda pair: pair[0])
    if keyed and _has_step(keyed[0][1]):
        return [row for _, row in keyed]
    return [{"step": step, **row} for step, row in keyed]


def _transposed(table: Mapping[str, object]) -> dict[str, Row]:
    """pandas writes each column as an object that is keyed by the row's index."""
    rows: dict[str, Row] = {}
    for name, column in table.items():
        if isinstance(column, dict) and all(map(_STEP_KEY.fullmatch, column)):
            for index, value in column.items():
                if not isinstance(value, (dict, list)):
                    rows.setdefault(index, {})[name] = value
    return rows
