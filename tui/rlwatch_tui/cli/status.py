"""`rlwatch status`: one short line, for a status bar."""

import re
from argparse import Namespace

from rlwatch_tui.alerts.liveness.checks import State
from rlwatch_tui.alerts.verdict.verdict import Health
from rlwatch_tui.cli.reading import HEALTHY, UNREADABLE, complain, read_once, say
from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.views import labels

_MAX_NAME_LENGTH = 20
_TMUX_STYLES = {
    Health.UNKNOWN: "default",
    Health.OK: "fg=black,bg=green",
    Health.WARNING: "fg=black,bg=yellow",
    Health.CRITICAL: "fg=white,bg=red,bold",
}


def run(options: Namespace) -> int:
    reading = read_once(options)
    runs = sorted(reading.snapshots, key=lambda run: run.rank)
    if options.tmux:
        say(_for_tmux(runs), options)
    elif runs:
        say(status_line(runs), options)
    for error in reading.errors:
        complain(error)
    return UNREADABLE if reading.errors else HEALTHY


def _for_tmux(runs: list[Snapshot]) -> str:
    health = Health.UNKNOWN
    line = "no run"
    if runs:
        health = runs[0].health
        # tmux expands both in a command's output, and `#(…)` runs a shell.
        line = re.sub(r"[#%]", "_", status_line(runs))
    return f"#[{_TMUX_STYLES[health]}] {line} #[default]"


def status_line(runs: list[Snapshot]) -> str:
    if len(runs) == 1:
        return _of_one_run(runs[0])
    tally = ", ".join(labels.tally(runs))
    worst = min(runs, key=lambda run: run.rank)
    if cause := worst.verdict.cause:
        return f"{tally} ({_short_name(worst)}: {cause.rule})"
    return tally


def _of_one_run(run: Snapshot) -> str:
    line = f"{_short_name(run)} {run.step or 0}"
    if run.progress.max_steps:
        line += f"/{run.progress.max_steps}"
    if cause := run.verdict.cause:
        line += f" {run.health.name} {cause.rule} since {cause.onset_step}"
    else:
        line += f" {run.health.word}"
    if run.state in (State.FINISHED, State.STOPPED):
        line += f" {run.state.value}"
    return line


def _short_name(run: Snapshot) -> str:
    if len(run.name) <= _MAX_NAME_LENGTH:
        return run.name
    return f"…{run.name[1 - _MAX_NAME_LENGTH :]}"
