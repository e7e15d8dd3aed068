"""The commands and their options."""

from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Sequence
from pathlib import Path

from rlwatch_tui import __version__

_COMMANDS = {
    "demo": "replay a recorded run that starts healthy and then fails",
    "check": "print one report; exit 1 if the run is in trouble, 2 if it cannot be read",
    "export": "print the run's history as CSV or JSON Lines",
    "status": "print one short line, for a status bar",
    "follow": "watch without a screen, and print one line for each alert",
}
_PATH_HELP = "a trainer's output folder or a log file (default: the current folder)"


def parse(argv: Sequence[str]) -> Namespace:
    words = list(argv)
    command = _take_command(words)
    parser = _parser(command)
    options = parser.parse_intermixed_args(words)
    if options.log and len(options.paths) > 1:
        parser.error("--log goes with one run only")
    options.command = command
    return options


def _take_command(words: list[str]) -> str:
    """The first word that is not an option or an option's value, if it names a command."""
    takes_value = {"--format", "--fail-on", "--log", "--config"}
    for index, word in enumerate(words):
        if word == "--":
            break
        if not word.startswith("-") and not (index and words[index - 1] in takes_value):
            return words.pop(index) if word in _COMMANDS else "watch"
    return "watch"


def _parser(command: str) -> ArgumentParser:
    parser = _watch_parser() if command == "watch" else _command_parser(command)
    if command == "export":
        parser.add_argument(
            "paths", type=Path, nargs=1, metavar="PATH", help="a run's folder or a log file"
        )
        parser.add_argument(
            "--format", choices=("csv", "jsonl"), default="csv", help="default: csv"
        )
    elif command != "demo":
        parser.add_argument(
            "paths", type=Path, nargs="*", default=[Path()], metavar="PATH", help=_PATH_HELP
        )
    if command != "demo":
        parser.add_argument("--log", type=Path, metavar="FILE", help="a console log kept elsewhere")
    if command in ("check", "follow"):
        parser.add_argument("--json", action="store_true", help="print JSON")
    if command == "check":
        parser.add_argument(
            "--fail-on",
            choices=("warning", "critical"),
            default="critical",
            help="the health from which to exit 1 (default: critical)",
        )
    parser.add_argument(
        "--config", dest="config_path", type=Path, metavar="FILE", help="a TOML file of settings"
    )
    parser.add_argument("--ascii", action="store_true", help="draw with ASCII characters only")
    parser.set_defaults(json=False, log=None, fail_on="critical")
    return parser


def _watch_parser() -> ArgumentParser:
    commands = "\n".join(f"  {name:8}{summary}" for name, summary in _COMMANDS.items())
    parser = ArgumentParser(
        prog="rlwatch",
        usage="%(prog)s [PATH ...] [options]\n       %(prog)s COMMAND [...]",
        description="Watch an RL fine-tuning run: whether it is learning, what went wrong at\n"
        "which step, and what to do.",
        epilog=f"commands:\n{commands}\n\n`rlwatch COMMAND --help` lists a command's options.",
        formatter_class=RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"rlwatch {__version__}")
    return parser


def _command_parser(command: str) -> ArgumentParser:
    summary = _COMMANDS[command]
    return ArgumentParser(
        prog=f"rlwatch {command}",
        description=f"{summary[0].upper()}{summary[1:]}.",
        allow_abbrev=False,
    )
