"""Reading runs once, for the commands that then exit."""

import sys
import time
from argparse import Namespace
from collections.abc import Sequence
from typing import NamedTuple

from rlwatch_tui.alerts.verdict import Health
from rlwatch_tui.runs.run import Run
from rlwatch_tui.runs.run_set import RunSet
from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.sources.problem import Problem
from rlwatch_tui.text import plain
from rlwatch_tui.text.ascii import to_ascii

HEALTHY, UNHEALTHY, UNREADABLE = 0, 1, 2


class Reading(NamedTuple):
    runs: list[Run]
    # One for each path that could not be read, or not to its end.
    errors: list[Problem]

    @property
    def snapshots(self) -> list[Snapshot]:
        return [run.snapshot for run in self.runs]


def read_once(options: Namespace) -> Reading:
    run_set = RunSet(options.paths, options.log, options.config)
    for run in run_set.in_turn(run_set.candidates):
        run.refresh(time.time())
    runs = run_set.runs
    # In a sweep, a run that is only just starting is no error.
    named = (run for run in runs if run.feed.path in run_set.paths or run.feed.problems)
    errors = (*run_set.failures, *(run.failure for run in runs), *(run.feed.error for run in named))
    return Reading([run for run in runs if run.feed.has_log], list(filter(None, errors)))


def exit_code(runs: Sequence[Snapshot], errors: Sequence[Problem], fail_on: str) -> int:
    if errors:
        return UNREADABLE
    return UNHEALTHY if any(run.health >= Health[fail_on.upper()] for run in runs) else HEALTHY


def say(text: str, options: Namespace) -> None:
    print(to_ascii(text) if options.ascii else text, flush=True)


def complain(problem: object) -> None:
    print(f"rlwatch: {plain(str(problem))}", file=sys.stderr)
