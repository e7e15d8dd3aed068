"""Rows as CSV or JSON Lines on standard output. Text stays text."""

import csv
import json
import math
import re
import sys
from argparse import Namespace
from collections.abc import Iterable, Mapping, Sequence

from rlwatch_tui.text.formatting import non_finite, printable

_FORMULA_STARTS = ("=", "+", "-", "@")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
Row = Mapping[str, object]


def write_rows(
    columns: Sequence[str], rows: Iterable[tuple[str, Row]], run_count: int, options: Namespace
) -> None:
    """`rows` come with the name of their run, which is written if several were asked for."""
    with_names = max(run_count, len(options.paths)) > 1
    if options.format == "jsonl":
        _write_json_lines(rows, with_names)
    else:
        _write_csv(columns, rows, with_names)


def _write_json_lines(rows: Iterable[tuple[str, Row]], with_names: bool) -> None:
    for name, row in rows:
        values = {key: _finite(value) for key, value in row.items()}
        if with_names:
            # The name comes first, and a metric called `run` does not replace it.
            values.pop("run", None)
            values = {"run": name, **values}
        print(json.dumps(values))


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
    return _finite(value)


def _finite(value: object) -> object:
    if isinstance(value, float) and not math.isfinite(value):
        return non_finite(value)
    return value


def _as_text(text: str) -> str:
    """No formula for a spreadsheet, and no escape for a terminal. Lines and tabs stay."""
    safe = _CONTROLS.sub(lambda match: printable(match[0]), text)
    if text.lstrip().startswith(_FORMULA_STARTS):
        return f"'{safe}"
    return safe
