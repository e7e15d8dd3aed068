"""Reading runs once, for the commands that then exit."""

import os
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from rlwatch_tui.alerts.verdict.verdict import Health
from rlwatch_tui.cli.arguments import STANDARD_INPUT
from rlwatch_tui.runs.reader import Reader
from rlwatch_tui.runs.run import Run
from rlwatch_tui.runs.run_set import RunSet, Wanted
from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.sources.problem import Problem
from rlwatch_tui.text.ascii import to_ascii
from rlwatch_tui.text.formatting import plain

HEALTHY, UNHEALTHY, UNREADABLE = 0, 1, 2
# A command that looks once gets no second chance, so it waits longer for a slow file.
_PATIENCE_SECONDS = 10


class Reading(NamedTuple):
    runs: list[Run]
    # One for each path that could not be read, or not to its end.
    errors: list[Problem]

    @property
    def snapshots(self) -> list[Snapshot]:
        return [run.snapshot for run in self.runs]


def read_once(options: Namespace) -> Reading:
    if STANDARD_INPUT not in options.paths:
        return _read(options.paths, options)
    import shutil
    import tempfile

    # Readers move about in a file, which a pipe does not allow.
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "stdin")
        with copy.open("wb") as file:
            shutil.copyfileobj(sys.stdin.buffer, file)
        reading = _read([copy if p == STANDARD_INPUT else p for p in options.paths], options)

    def renamed(problems: Sequence[Problem]) -> list[Problem]:
        return [p._replace(path=STANDARD_INPUT) if p.path == copy else p for p in problems]

    for run in reading.runs:
        if run.snapshot.path == copy:
            problems = tuple(renamed(run.snapshot.problems))
            run.snapshot = run.snapshot._replace(path=STANDARD_INPUT, problems=problems)
    return Reading(reading.runs, renamed(reading.errors))


def _read(paths: Sequence[Path], options: Namespace) -> Reading:
    # Without a terminal, a bare `rlwatch` is `check`, which scripts rely on to read `.`.
    wanted = Wanted(options.command in ("check", "watch"), not paths, options.pid)
    run_set = RunSet(paths, options.log, options.config, wanted=wanted)
    reader = Reader(run_set, patience=_PATIENCE_SECONDS)
    reader.discover()
    for _ in reader.refresh(run_set.candidates):
        pass
    reader.attach_jobs()
    for _ in reader.refresh(
        run for run in run_set.runs if run.attachment and not run.snapshot.process
    ):
        pass
    reader.close()
    runs = run_set.runs
    if runs[0].is_placeholder:
        none = Problem(Path("--running"), "no training job of yours runs on this machine")
        return Reading([], reader.problems or [run_set.job_problem or none])
    # In a sweep, a run that is only just starting is no error.
    named = (
        run
        for run in runs
        if run.feed.path in run_set.paths or (run.feed.problems and not run.is_job)
    )
    errors = (
        *reader.problems,
        *(run.failure for run in runs),
        *(run.feed.error for run in named if not run.failure),
    )
    return Reading(
        [run for run in runs if run.feed.has_log or run.is_job], list(filter(None, errors))
    )


def exit_code(runs: Sequence[Snapshot], errors: Sequence[Problem], fail_on: str) -> int:
    if errors:
        return UNREADABLE
    return UNHEALTHY if any(run.health >= Health[fail_on.upper()] for run in runs) else HEALTHY


def say(text: str, options: Namespace) -> None:
    print(to_ascii(text) if options.ascii else text, flush=True)


def discard_output() -> None:
    """Python flushes again at exit, and would complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def complain(problem: object) -> None:
    print(f"rlwatch: {plain(str(problem))}", file=sys.stderr)
