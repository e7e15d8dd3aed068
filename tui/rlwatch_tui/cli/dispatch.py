"""Runs a command. Each lives in a module of its own, imported only when it runs."""

import io
import sys
from collections.abc import Sequence
from importlib import import_module

from rlwatch_tui.cli.arguments import UsageError, parse
from rlwatch_tui.cli.reading import UNREADABLE, complain, discard_output
from rlwatch_tui.config.loading import ConfigError, load_config
from rlwatch_tui.text.formatting import reason

_INTERRUPTED = 130
_PIPE_CLOSED = 141


def main(argv: Sequence[str] | None = None) -> int:
    try:
        options = parse(sys.argv[1:] if argv is None else argv)
    except UsageError as error:
        error.exit()
    options.may_fork = True
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
        options.ascii = options.ascii or not sys.stdout.encoding.lower().startswith("utf")
    try:
        options.config = load_config(options.config_path)
        for notice in options.config.notices:
            complain(notice)
        module = "stream" if options.stream else options.command
        code: int = import_module(f"rlwatch_tui.cli.{module}").run(options)
        sys.stdout.flush()
    except ConfigError as error:
        complain(error)
        return UNREADABLE
    except KeyboardInterrupt:
        return _INTERRUPTED
    except OSError as error:
        discard_output()
        if isinstance(error, BrokenPipeError):
            return _PIPE_CLOSED
        complain(f"{error.filename or 'output'}: {reason(error)}")
        return UNREADABLE
    return code
