"""Reading runs once, for the commands that then exit."""

import sys
import time
from argparse import Namespace
from collections.abc import Sequence
from typing import NamedTuple

from rlwatch_tui.alerts.verdict import Health
from rlwatch_tui.ascii import to_ascii
from rlwatch_tui.run import Run
from rlwatch_tui.snapshot import Snapshot
from rlwatch_tui.sources.source import Problem
from rlwatch_tui.text import plain

HEALTHY, UNHEALTHY, UNREADABLE = 0, 1, 2


class Reading(NamedTuple):
    runs: list[Run]
    # One for each path that could not be read, or not to its end.
    errors: list[Problem]

    @property
    def snapshots(self) -> list[Snapshot]:
        return [run.snapshot for run in self.runs]


def read_once(options: Namespace) -> Reading:
    reading = Reading([], [])
    for path in options.paths:
        run = Run(path, options.log, options.config)
        run.refresh(time.time())
        if run.feed.has_log:
            reading.runs.append(run)
        if error := run.feed.error:
            reading.errors.append(error)
    return reading


def exit_code(runs: Sequence[Snapshot], errors: Sequence[Problem], fail_on: str) -> int:
    if errors:
        return UNREADABLE
    return UNHEALTHY if any(run.health >= Health[fail_on.upper()] for run in runs) else HEALTHY


def say(text: str, options: Namespace) -> None:
    print(to_ascii(text) if options.ascii else text, flush=True)


def complain(problem: object) -> None:
    print(f"rlwatch: {plain(str(problem))}", file=sys.stderr)
