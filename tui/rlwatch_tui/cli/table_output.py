"""Rows as CSV or JSON Lines on standard output. Text stays text."""

import csv
import json
import re
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from rlwatch_tui.text.formatting import printable
from rlwatch_tui.views.json_report import json_number

_FORMULA_STARTS = ("=", "+", "-", "@")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
Row = Mapping[str, object]


class Rows(NamedTuple):
    columns: Sequence[str]
    # Each with the name of its run.
    rows: Iterable[tuple[str, Row]]
    run_count: int


def write_rows(table: Rows, options: Namespace) -> None:
    if options.format == "jsonl":
        for record in as_records(table, options):
            print(json.dumps(record))
    else:
        _write_csv(table.columns, table.rows, _names_its_runs(table, options))


def as_records(table: Rows, options: Namespace) -> Iterator[dict[str, object]]:
    with_names = _names_its_runs(table, options)
    for name, row in table.rows:
        values = {key: json_number(value) for key, value in row.items()}
        if with_names:
            # The name comes first, and a metric called `run` does not replace it.
            values.pop("run", None)
            values = {"run": name, **values}
        yield values


def _names_its_runs(table: Rows, options: Namespace) -> bool:
    return max(table.run_count, len(options.paths)) > 1


def _write_csv(columns: Sequence[str], rows: Iterable[tuple[str, Row]], with_names: bool) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    headings = [_as_text(printable(column)) for column in columns]
    if with_names:
        headings.insert(0, "run")
    writer.writerow(headings)
    for name, row in rows:
        cells = [_cell(row.get(column)) for column in columns]
        if with_names:
            cells.insert(0, _as_text(name))
        writer.writerow(cells)


def _cell(value: object) -> object:
    if isinstance(value, str):
        return _as_text(value)
    return json_number(value)


def _as_text(text: str) -> str:
    """No formula for a spreadsheet, and no escape for a terminal. Lines and tabs stay."""
    safe = _CONTROLS.sub(lambda match: printable(match[0]), text)
    if text.lstrip().startswith(_FORMULA_STARTS):
        return f"'{safe}"
    return safe
