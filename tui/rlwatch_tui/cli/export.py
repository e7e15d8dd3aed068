"""`rlwatch export`: one row a step, one row a prompt, or one row a completion."""

import re
from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from rlwatch_tui.cli.reading import HEALTHY, UNREADABLE, Reading, complain, read_once
from rlwatch_tui.cli.table_output import Row, Rows, write_rows
from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.sources.names import name_of
from rlwatch_tui.sources.problem import Problem
from rlwatch_tui.store.series import SeriesView
from rlwatch_tui.store.store import StoreView
from rlwatch_tui.store.thinning import between_steps, thinned
from rlwatch_tui.text.formatting import guess, plain
from rlwatch_tui.text.matcher import Query
from rlwatch_tui.text.secrets import masked, masked_names


def run(options: Namespace) -> int:
    reading = read_once(options)
    if options.prompts:
        _export_prompts(reading, options)
    elif options.completions:
        _export_completions(reading, options)
    elif table := history_of(reading, options):
        write_rows(table, options)
    notices = [problem for snapshot in reading.snapshots for problem in snapshot.problems]
    for problem in dict.fromkeys([*reading.notices, *reading.errors, *notices]):
        complain(problem)
    return UNREADABLE if reading.errors else HEALTHY


def history_of(reading: Reading, options: Namespace) -> Rows | None:
    stores = _narrowed(reading, options.keys) if options.keys and reading.stores else reading.stores
    if not stores or (options.keys and not any(store.series for store in stores)):
        return None
    columns = masked_names(sorted({key for store in stores for key in store.series}))
    if options.steps:
        stores = [between_steps(store, *options.steps) for store in stores]

    def rows() -> Iterator[tuple[str, Row]]:
        for index, (run, store) in enumerate(zip(reading.snapshots, stores, strict=True)):
            if options.points:
                # The runs share the rows, and the first ones get any that are left over.
                own_points = len(range(index, options.points, len(stores)))
                store = thinned(store, own_points, [metric.key for metric in run.metrics])
            for step, row in store.rows():
                yield run.name, {"step": step, **{columns[key]: row[key] for key in sorted(row)}}

    return Rows(["step", *columns.values()], rows(), len(stores))


def _narrowed(reading: Reading, globs: Sequence[str]) -> list[StoreView]:
    """Each run's series that the globs name, of those logged and those worked out from text."""
    runs: list[Mapping[str, SeriesView]] = [
        {**snapshot.text.every_series, **store.series}
        for snapshot, store in zip(reading.snapshots, reading.stores, strict=True)
    ]
    known = {key for series in runs for key in series}
    named: set[str] = set()
    misses = []
    for glob in globs:
        # A key may itself hold brackets.
        keys = {key for key in known if key == glob or fnmatchcase(key, glob)}
        named |= keys
        if not keys and glob != "step":
            misses.append(Problem(Path("--keys"), f"no key matches {glob}{guess(glob, known)}"))
    if named:
        reading.notices.extend(misses)
    else:
        reading.errors.extend(misses or [Problem(Path("--keys"), "name a key besides step")])
    return [StoreView({key: series[key] for key in named & series.keys()}) for series in runs]


def _runs_with_or_without_log(reading: Reading) -> list[Snapshot]:
    """Completions need no log of metrics beside them. A folder with no log has an error so far."""
    read = {snapshot.path for snapshot in reading.snapshots}
    paths = dict.fromkeys(error.path for error in reading.errors)
    folders = (path for path in paths if path not in read and path.is_dir())
    return [*reading.snapshots, *(Snapshot(plain(name_of(path)), path) for path in folders)]


def _settle_errors(reading: Reading, found: Sequence[Path], why_none: Mapping[Path, str]) -> None:
    """`found` are the runs that have completions. In a sweep, one is enough."""
    logged = {snapshot.path for snapshot in reading.snapshots}
    without_log = set(found) - logged
    reading.errors[:] = [error for error in reading.errors if error.path not in without_log]
    for path, why in why_none.items():
        if path not in logged:
            continue
        lack = Problem(path, why.replace("\n", " ") or "none of its completions can be read")
        if found:
            complain(lack)
        else:
            reading.errors.append(lack)


def _export_prompts(reading: Reading, options: Namespace) -> None:
    from rlwatch_tui.runs.clues import clues_of
    from rlwatch_tui.sources.completions.prompts import PromptIndex
    from rlwatch_tui.views import prompts

    runs = _runs_with_or_without_log(reading)
    found = []
    why_none = {}
    for each in runs:
        index = PromptIndex(clues_of(each))
        table = index.update(clues_of(each))
        assert table is not None
        for caveat in prompts.caveats(table):
            complain(f"{each.path}: {caveat}")
        for problem in prompts.skipped(table):
            complain(problem)
        if table.order:
            found.append((each, index, table))
        else:
            why_none[each.path] = table.why_none
    _settle_errors(reading, [each.path for each, _, _ in found], why_none)

    def rows() -> Iterator[tuple[str, Row]]:
        for each, index, table in found:
            for text, row in index.in_full(table):
                figures = {field: getattr(row, field) for field in prompts.EXPORTED}
                yield each.name, {"prompt": masked(text, is_prose=True), **figures}

    if found:
        write_rows(Rows(["prompt", *prompts.EXPORTED], rows(), len(runs)), options)


def _export_completions(reading: Reading, options: Namespace) -> None:
    from rlwatch_tui.runs.clues import clues_of
    from rlwatch_tui.views.completion_rows import FIRST_COLUMNS, CompletionRows

    runs = _runs_with_or_without_log(reading)
    found = []
    why_none = {}
    columns = dict.fromkeys(FIRST_COLUMNS)
    for each in runs:
        source = CompletionRows(clues_of(each))
        for problem in source.problems:
            complain(f"Skipped {problem}")
        if source.has_rows:
            found.append((each, source))
            columns.update(dict.fromkeys(source.other_columns))
        else:
            why_none[each.path] = source.why_none
    _settle_errors(reading, [each.path for each, _ in found], why_none)
    written = 0

    def rows() -> Iterator[tuple[str, Row]]:
        nonlocal written
        for each, source in found:
            for row in source.rows(options.grep, *options.steps or ()):
                written += 1
                yield each.name, row

    if found:
        write_rows(Rows(list(columns), rows(), len(runs)), options)
    if found and options.grep and not written:
        complain(_no_match(options.grep.pattern))


def _no_match(expression: str) -> str:
    words = f"no completion matches the regular expression {expression}"
    if "\\" not in expression and Query(expression).has_special_characters:
        words += f"; to find that very text, write {re.escape(expression)}"
    return words
