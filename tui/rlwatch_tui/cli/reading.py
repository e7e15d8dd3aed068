"""Reading runs once, for the commands that then exit."""

import os
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from rlwatch_tui.alerts.verdict.verdict import Health
from rlwatch_tui.cli.arguments import STANDARD_INPUT
from rlwatch_tui.runs.blocking import BlockingReader
from rlwatch_tui.runs.run import Run
from rlwatch_tui.runs.run_set import RunSet
from rlwatch_tui.runs.snapshot import Origin, Snapshot
from rlwatch_tui.sources.jobs.provider import Wanted
from rlwatch_tui.sources.problem import Problem
from rlwatch_tui.store.store import StoreView
from rlwatch_tui.text.ascii import to_ascii
from rlwatch_tui.text.formatting import plain

HEALTHY = 0
UNHEALTHY = 1
UNREADABLE = 2


class Reading(NamedTuple):
    snapshots: list[Snapshot]
    # The rows of each of those runs.
    stores: list[StoreView]
    # One for each path that could not be read, or not to its end.
    errors: list[Problem]
    # What is worth telling, though all was read.
    notices: list[Problem]


def read_once(options: Namespace) -> Reading:
    if not options.remote_paths:
        return _read_here(options)
    from rlwatch_tui.remote.once import RemoteReading

    remote = RemoteReading(options.remote_paths)
    reading = (
        _read_here(options) if options.paths or options.lists_jobs else Reading([], [], [], [])
    )
    runs, errors = remote.result()
    stores = [*reading.stores, *(StoreView() for _ in runs)]
    return Reading([*reading.snapshots, *runs], stores, [*reading.errors, *errors], [])


def _read_here(options: Namespace) -> Reading:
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

    def as_given(path: Path) -> Path:
        return STANDARD_INPUT / path.relative_to(copy) if path.is_relative_to(copy) else path

    def renamed(problems: Sequence[Problem]) -> list[Problem]:
        return [problem._replace(path=as_given(problem.path)) for problem in problems]

    for index, run in enumerate(reading.snapshots):
        if run.path.is_relative_to(copy):
            logs = run.logs._replace(problems=tuple(renamed(run.problems)))
            reading.snapshots[index] = run._replace(path=as_given(run.path), logs=logs)
    return reading._replace(errors=renamed(reading.errors))


def _read(paths: Sequence[Path], options: Namespace) -> Reading:
    # Without a terminal, a bare `rlwatch` is `check`, which scripts rely on to read `.`.
    wanted = wanted_jobs(options, listed=options.lists_jobs and not options.is_bare)
    run_set = RunSet(paths, options.log, options.config, wanted=wanted)
    # An export shows no verdict, and holds series from the text only if its keys are named.
    reads_text = options.command != "export" or bool(options.keys)
    # A child would inherit the connections to other hosts, and their threads' locks.
    may_fork = options.may_fork and not (options.remote_paths or options.stream or wanted.listed)
    errors = BlockingReader(run_set, reads_text, may_fork).read()
    runs = run_set.shown
    if runs[0].snapshot.origin is Origin.PLACEHOLDER:
        none = Problem(Path("--running"), "no training job of yours runs on this machine")
        if options.slurm:
            none = Problem(Path("--slurm"), "you have no job in the queue, and none ended lately")
        return Reading([], [], errors or [none], [])
    errors += [run.failure for run in runs if run.failure]
    given = set(paths)
    for run in runs:
        # In a sweep, a run that is only just starting is no error.
        is_due = run.path in given or (run.data.problems and not _is_jobs(run))
        if is_due and run.data.error and not run.failure:
            errors.append(run.data.error)
    runs = [run for run in runs if run.data.has_log or _is_jobs(run)]
    return Reading([run.snapshot for run in runs], [run.data.store for run in runs], errors, [])


def wanted_jobs(options: Namespace, listed: bool) -> Wanted:
    has_local_runs = bool(options.paths) or listed
    return Wanted(
        attach=options.slurm or (has_local_runs and options.command not in ("status", "export")),
        listed=listed,
        pid=options.pid,
        slurm=options.slurm,
        job=options.job,
        falls_back=listed and (options.is_bare or bool(options.stream)),
        keeps_paths=not options.is_bare,
    )


def _is_jobs(run: Run) -> bool:
    return run.snapshot.origin is Origin.JOB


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
    if isinstance(problem, Problem) and problem.config_entry:
        heading = "# Add this to rlwatch.toml. Each group's name is its metric's."
        print(heading, *map(plain, problem.config_entry), sep="\n", file=sys.stderr)
