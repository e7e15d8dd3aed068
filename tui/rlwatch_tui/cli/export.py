"""`rlwatch export`: the history, one row a step, or the prompts, one row each."""

import csv
import json
import math
import re
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator, Mapping, Sequence

from rlwatch_tui.cli.reading import HEALTHY, UNREADABLE, Reading, complain, read_once
from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.sources.names import name_of
from rlwatch_tui.sources.problem import Problem
from rlwatch_tui.text.formatting import non_finite, plain, printable
from rlwatch_tui.text.secrets import masked, masked_names

_FORMULA_STARTS = ("=", "+", "-", "@")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_Row = Mapping[str, object]


def run(options: Namespace) -> int:
    reading = read_once(options)
    if options.prompts:
        _export_prompts(reading, options)
    else:
        _export_history(reading, options)
    notices = [problem for snapshot in reading.snapshots for problem in snapshot.problems]
    for problem in dict.fromkeys([*reading.errors, *notices]):
        complain(problem)
    return UNREADABLE if reading.errors else HEALTHY


def _export_history(reading: Reading, options: Namespace) -> None:
    columns = masked_names(sorted({key for store in reading.stores for key in store.series}))

    def rows() -> Iterator[tuple[str, _Row]]:
        for snapshot, store in zip(reading.snapshots, reading.stores, strict=True):
            for step, row in store.rows():
                values = {columns[key]: row[key] for key in sorted(row)}
                yield snapshot.name, {"step": step, **values}

    if reading.snapshots:
        _write(["step", *columns.values()], rows(), len(reading.snapshots), options)


def _export_prompts(reading: Reading, options: Namespace) -> None:
    from rlwatch_tui.runs.clues import clues_of
    from rlwatch_tui.sources.completions.prompts import PromptIndex
    from rlwatch_tui.views import prompts

    # Completions need no log of metrics beside them. A folder with no log has an error so far.
    read = {snapshot.path for snapshot in reading.snapshots}
    without_log = {
        error.path: error
        for error in reading.errors
        if error.path not in read and error.path.is_dir()
    }
    runs = [*reading.snapshots, *(Snapshot(plain(name_of(path)), path) for path in without_log)]
    found = []
    lacking = []
    for each in runs:
        index = PromptIndex(clues_of(each))
        table = index.update(clues_of(each))
        assert table is not None
        for caveat in prompts.caveats(table):
            complain(f"{each.path}: {caveat}")
        for problem in prompts.skipped(table):
            complain(problem)
        if table.order:
            found.append((each.name, index, table))
            if each.path in without_log:
                reading.errors.remove(without_log[each.path])
        elif each.path not in without_log:
            why = table.why_none.replace("\n", " ") or "none of its completions can be read"
            lacking.append(Problem(each.path, why))
    # In a sweep, one run with completions is enough.
    if found:
        for run_without in lacking:
            complain(run_without)
    else:
        reading.errors.extend(lacking)

    def rows() -> Iterator[tuple[str, _Row]]:
        for name, index, table in found:
            for text, row in index.in_full(table):
                figures = {field: getattr(row, field) for field in prompts.EXPORTED}
                yield name, {"prompt": masked(text, is_prose=True), **figures}

    if found:
        _write(["prompt", *prompts.EXPORTED], rows(), len(runs), options)


def _write(
    columns: Sequence[str], rows: Iterable[tuple[str, _Row]], run_count: int, options: Namespace
) -> None:
    """`rows` come with the name of their run, which is written if several were asked for."""
    with_names = max(run_count, len(options.paths)) > 1
    if options.format == "jsonl":
        _write_json_lines(rows, with_names)
    else:
        _write_csv(columns, rows, with_names)


def _write_json_lines(rows: Iterable[tuple[str, _Row]], with_names: bool) -> None:
    for name, row in rows:
        values = {key: _finite(value) for key, value in row.items()}
        if with_names:
            # The name comes first, and a metric called `run` does not replace it.
            values.pop("run", None)
            values = {"run": name, **values}
        print(json.dumps(values))


def _write_csv(columns: Sequence[str], rows: Iterable[tuple[str, _Row]], with_names: bool) -> None:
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
