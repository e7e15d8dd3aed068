"""`rlwatch demo`: recorded runs, replayed through the real tail."""

import tempfile
from argparse import Namespace
from pathlib import Path

from rlwatch_tui.cli import check, watch
from rlwatch_tui.cli.reading import HEALTHY
from rlwatch_tui.config.config import Delivery
from rlwatch_tui.demo.sweep import Demo


def run(options: Namespace) -> int:
    scratch = tempfile.TemporaryDirectory(prefix="rlwatch-")
    options.paths = [Path(scratch.name, "demo")]
    # A replayed incident must not page anyone, or cancel a job.
    options.delivery = Delivery()
    demo = Demo(options.paths[0])

    def clean_up() -> None:
        demo.stop()
        scratch.cleanup()

    try:
        if watch.has_terminal():
            demo.start()
            return watch.run(options, clean_up, opened=demo.first_run)
        demo.write_all()
        # A recorded run fails; the demo has not.
        check.run(options)
        return HEALTHY
    finally:
        clean_up()
