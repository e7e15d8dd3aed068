"""`rlwatch status`: one short line, for a status bar."""

import re
from argparse import Namespace

from rlwatch_tui.alerts.liveness.checks import State
from rlwatch_tui.alerts.verdict.verdict import Health
from rlwatch_tui.cli.reading import HEALTHY, UNREADABLE, complain, read_once, say
from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.views import labels

_LONGEST_NAME = 20
_TMUX_STYLES = {
    Health.UNKNOWN: "default",
    Health.OK: "fg=black,bg=green",
    Health.WARNING: "fg=black,bg=yellow",
    Health.CRITICAL: "fg=white,bg=red,bold",
}


def run(options: Namespace) -> int:
    reading = read_once(options)
    runs = sorted(reading.snapshots, key=lambda run: run.rank)
    line = _line(runs) if runs else "no run"
    if options.tmux:
        # tmux expands both in a command's output, and `#(…)` runs a shell.
        line = re.sub(r"[#%]", "_", line)
        line = f"#[{_TMUX_STYLES[runs[0].health if runs else Health.UNKNOWN]}] {line} #[default]"
    if runs or options.tmux:
        say(line, options)
    for error in reading.errors:
        complain(error)
    return UNREADABLE if reading.errors else HEALTHY


def _line(runs: list[Snapshot]) -> str:
    worst = runs[0]
    name = worst.name if len(worst.name) <= _LONGEST_NAME else f"…{worst.name[1 - _LONGEST_NAME :]}"
    cause = worst.verdict.cause
    trouble = f"{worst.health.name} {cause.rule} since {cause.onset_step}" if cause else None
    if len(runs) > 1:
        return ", ".join(labels.tally(runs)) + (f" ({name}: {cause.rule})" if cause else "")
    step = f"{worst.step or 0}" + (
        f"/{worst.progress.max_steps}" if worst.progress.max_steps else ""
    )
    ended = f" {worst.state.value}" * (worst.state in (State.FINISHED, State.STOPPED))
    return f"{name} {step} {trouble or worst.health.word}{ended}"
