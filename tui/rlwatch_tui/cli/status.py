"""`rlwatch status`: one short line."""

from argparse import Namespace

from rlwatch_tui import phrases
from rlwatch_tui.cli.reading import HEALTHY, UNREADABLE, complain, read_once, say
from rlwatch_tui.snapshot import Snapshot


def run(options: Namespace) -> int:
    reading = read_once(options)
    if reading.runs:
        say(" | ".join(map(_line, reading.snapshots)), options)
    for error in reading.errors:
        complain(error)
    return UNREADABLE if reading.errors else HEALTHY


def _line(run: Snapshot) -> str:
    cause = run.verdict.cause
    health = f"{run.health.name} {cause.rule}@{cause.onset_step}" if cause else run.health.word
    return " ".join(filter(None, (run.name, phrases.progress(run), health)))
