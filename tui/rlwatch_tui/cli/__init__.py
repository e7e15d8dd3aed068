"""The command line. Each command lives in a module of its own, imported only when it runs."""

import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from rlwatch_tui.cli.arguments import parse

_INTERRUPTED, _PIPE_CLOSED = 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    options = parse(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
        options.ascii = options.ascii or not sys.stdout.encoding.lower().startswith("utf")
    try:
        code: int = import_module(f"rlwatch_tui.cli.{options.command}").run(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        # Python flushes again at exit, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    return code
