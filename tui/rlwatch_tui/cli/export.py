"""`rlwatch export`: the history, one row a step."""

import csv
import json
import math
import sys
from argparse import Namespace

from rlwatch_tui.cli.reading import HEALTHY, UNREADABLE, complain, read_once
from rlwatch_tui.store.store import Store
from rlwatch_tui.text import non_finite, plain

_FORMULA_STARTS = ("=", "+", "-", "@")


def run(options: Namespace) -> int:
    reading = read_once(options)
    if len(reading.runs) > 1:
        complain(f"{options.paths[0]}: holds {len(reading.runs)} runs; export one at a time")
        return UNREADABLE
    for each in reading.runs:
        (_write_csv if options.format == "csv" else _write_jsonl)(each.feed.store)
    notices = [problem for snapshot in reading.snapshots for problem in snapshot.problems]
    for problem in dict.fromkeys([*reading.errors, *notices]):
        complain(problem)
    return UNREADABLE if reading.errors else HEALTHY


def _cell(value: float) -> float | str:
    return value if math.isfinite(value) else non_finite(value)


def _heading(key: str) -> str:
    return "'" * key.lstrip().startswith(_FORMULA_STARTS) + plain(key)


def _write_csv(store: Store) -> None:
    keys = sorted(store.series)
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["step", *map(_heading, keys)])
    for step, row in store.rows():
        writer.writerow([step, *(_cell(row[key]) if key in row else "" for key in keys)])


def _write_jsonl(store: Store) -> None:
    for step, row in store.rows():
        print(json.dumps({"step": step, **{key: _cell(row[key]) for key in sorted(row)}}))
