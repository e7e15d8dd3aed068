"""`rlwatch`: the live screens."""

import sys
from argparse import Namespace
from collections.abc import Callable

from rlwatch_tui.cli import check
from rlwatch_tui.monitor import Monitor
from rlwatch_tui.run import Run
from rlwatch_tui.sources.checkpoints import run_folder_of


def has_terminal() -> bool:
    return all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout, sys.stderr))


def run(options: Namespace, clean_up: Callable[[], None] = lambda: None) -> int:
    if not has_terminal():
        return check.run(options)
    with Monitor(
        [Run(run_folder_of(path), options.log, options.config) for path in options.paths]
    ) as monitor:
        # Imported once reading has begun, and never by the other commands: it is slow.
        from rlwatch_tui.ui.terminal import show_screens

        return show_screens(monitor, options.ascii, clean_up)
