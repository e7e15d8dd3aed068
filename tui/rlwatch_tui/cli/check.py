"""`rlwatch check`: one report, and an exit code for scripts."""

import json
import shutil
import time
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from rlwatch_tui.cli.reading import Reading, complain, exit_code, read_once, say
from rlwatch_tui.cli.status import status_line
from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.sources.problem import Problem, shown_path
from rlwatch_tui.views.json_report import SCHEMA, run_as_json, without_tokens
from rlwatch_tui.views.text_report import write_reports

_MAX_WIDTH = 100


def run(options: Namespace) -> int:
    reading = read_once(options)
    runs = reading.snapshots
    if options.html and runs:
        reading.errors.extend(_save_page(runs, options.html))
    if options.json:
        print(json.dumps(as_json(reading), indent=2))
    elif runs and options.markdown:
        from rlwatch_tui.views.report.markdown import write_markdown

        say(write_markdown(runs), options)
    elif runs:
        width = min(shutil.get_terminal_size().columns, _MAX_WIDTH)
        if len(runs) > 1:
            from rlwatch_tui.views.comparison_table import write_comparison

            say(f"{len(runs)} runs: {status_line(runs)}.", options)
            if any(each.metrics for each in runs):
                say(write_comparison(runs, width), options)
        say(write_reports(runs, time.time(), width, told=reading.errors), options)
    for error in reading.errors:
        complain(error)
    return exit_code(runs, reading.errors, options.fail_on)


def as_json(reading: Reading) -> object:
    runs = reading.snapshots
    comparison = None
    if len(runs) > 1:
        from rlwatch_tui.views.comparison_table import comparison_as_json

        comparison = comparison_as_json(runs)
    report = {
        "schema": SCHEMA,
        "errors": [
            {"path": shown_path(error.path), "message": error.cause} for error in reading.errors
        ],
        "runs": [run_as_json(snapshot) for snapshot in sorted(runs, key=lambda run: run.rank)],
        "comparison": comparison,
    }
    return without_tokens(report)


def _save_page(runs: Sequence[Snapshot], path: Path) -> list[Problem]:
    from rlwatch_tui.views.report.page import write_page
    from rlwatch_tui.views.report.saving import save_as

    page = write_page(runs, time.time())
    try:
        save_as(path, page)
    except OSError as error:
        return [Problem.of(path, error)]
    return []
