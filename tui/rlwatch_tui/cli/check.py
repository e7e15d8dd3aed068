"""`rlwatch check`: one report, and an exit code for scripts."""

import json
import shutil
import time
from argparse import Namespace

from rlwatch_tui.cli.reading import complain, exit_code, read_once, say
from rlwatch_tui.views.json_report import SCHEMA, run_as_json
from rlwatch_tui.views.text_report import write_reports

_WIDEST = 100


def run(options: Namespace) -> int:
    reading = read_once(options)
    if options.json:
        errors = [{"path": str(error.path), "message": error.cause} for error in reading.errors]
        runs = [run_as_json(snapshot) for snapshot in reading.snapshots]
        print(json.dumps({"schema": SCHEMA, "errors": errors, "runs": runs}, indent=2))
    elif reading.runs:
        width = min(shutil.get_terminal_size().columns, _WIDEST)
        say(write_reports(reading.snapshots, time.time(), width, told=reading.errors), options)
    for error in reading.errors:
        complain(error)
    return exit_code(reading.snapshots, reading.errors, options.fail_on)
