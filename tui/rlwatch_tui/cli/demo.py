"""`rlwatch demo`: a recorded run, replayed through the real tail."""

import tempfile
from argparse import Namespace
from pathlib import Path

from rlwatch_tui.cli import check, watch
from rlwatch_tui.cli.reading import HEALTHY
from rlwatch_tui.config import Delivery
from rlwatch_tui.demo import Replay


def run(options: Namespace) -> int:
    scratch = tempfile.TemporaryDirectory(prefix="rlwatch-")
    options.paths = [Path(scratch.name, "demo")]
    # A made-up incident must not page anyone, or cancel a job.
    options.delivery = Delivery()
    replay = Replay(options.paths[0])

    def clean_up() -> None:
        replay.stop()
        scratch.cleanup()

    try:
        if watch.has_terminal():
            replay.start()
            return watch.run(options, clean_up)
        replay.advance()
        # The recorded run fails on purpose; the demo has not.
        check.run(options)
        return HEALTHY
    finally:
        clean_up()
