"""The command line. Each command is a module of its own."""

from rlwatch_tui.cli.dispatch import main

__all__ = ["main"]
