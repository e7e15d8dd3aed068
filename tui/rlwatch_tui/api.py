"""The Python functions. Each gives what a command prints, by way of that command's own code."""

import os
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from queue import SimpleQueue
from typing import Any, Literal, cast

from rlwatch_tui import InputError
from rlwatch_tui.cli.arguments import UsageError, parse
from rlwatch_tui.cli.check import as_json
from rlwatch_tui.cli.export import history_of
from rlwatch_tui.cli.follow import exit_code_when_due, hopeless_problems
from rlwatch_tui.cli.live import new_monitor
from rlwatch_tui.cli.reading import read_once
from rlwatch_tui.cli.table_output import as_records
from rlwatch_tui.config.loading import ConfigError, load_config
from rlwatch_tui.notify.events import EventFinder
from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.sources.problem import Problem
from rlwatch_tui.text.formatting import plain

PathLike = str | os.PathLike[str]


def check(*paths: PathLike) -> dict[str, Any]:
    """What `rlwatch check --json` prints. Raises InputError if no run at all could be read."""
    reading = read_once(_options("check", paths))
    if not reading.snapshots:
        _refuse(reading.errors)
    return cast(dict[str, Any], as_json(reading))


def history(
    path: PathLike,
    keys: str | Iterable[str] | None = None,
    *,
    steps: tuple[int | None, int | None] | None = None,
    points: int | None = None,
) -> list[dict[str, Any]]:
    """The rows of `rlwatch export --format jsonl`. Raises InputError where that exits with 2."""
    flags = []
    if keys is not None:
        flags.append(f"--keys={keys if isinstance(keys, str) else ','.join(keys)}")
    if steps is not None:
        flags.append("--steps=" + ":".join("" if each is None else str(each) for each in steps))
    if points is not None:
        flags.append(f"--points={points}")
    options = _options("export", [path], flags)
    reading = read_once(options)
    table = history_of(reading, options)
    _refuse(reading.errors)
    return list(as_records(table, options)) if table else []


def follow(
    *paths: PathLike, exit_on: Literal["critical", "finish"] | None = None
) -> Iterator[dict[str, Any]]:
    """The events of `rlwatch follow --json`, as they come. It pushes nothing and stops nothing.

    Raises InputError for a path that does not exist or cannot be read.
    """
    options = _options("follow", paths, [f"--exit-on={exit_on}"] if exit_on else [])
    _refuse(
        [Problem(each, "no such file or directory") for each in options.paths if not each.exists()]
    )
    return _events(options)


def _events(options: Namespace) -> Iterator[dict[str, Any]]:
    monitor = new_monitor(options)
    finder = EventFinder()
    # An event, or last the problems with which it ends.
    news: SimpleQueue[dict[str, Any] | list[Problem]] = SimpleQueue()

    def see(runs: Sequence[Snapshot]) -> None:
        for event in finder.since_last(runs):
            news.put(event.as_json())
        problems = hopeless_problems(runs)
        if monitor.ready and (problems or exit_code_when_due(runs, options.exit_on) is not None):
            news.put(problems)

    monitor.subscribe(see)
    with monitor:
        while isinstance(item := news.get(), dict):
            yield item
    _refuse(item)


def _options(command: str, paths: Iterable[PathLike], flags: Sequence[str] = ()) -> Namespace:
    # A path is never an option, nor the word for standard input.
    given = [os.fspath(path) for path in paths]
    words = (f"./{word}" if word.startswith("-") else word for word in given)
    try:
        options = parse([command, *flags, *words])
        options.config = load_config(None)
    except (UsageError, ConfigError) as error:
        raise InputError(plain(str(error))) from None
    return options


def _refuse(problems: Sequence[Problem]) -> None:
    if problems:
        raise InputError("; ".join(plain(str(each)) for each in problems))
