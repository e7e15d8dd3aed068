"""The commands and their options."""

import math
import os
import re
from argparse import (
    SUPPRESS,
    ArgumentParser,
    ArgumentTypeError,
    Namespace,
    RawDescriptionHelpFormatter,
)
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from rlwatch_tui import __version__
from rlwatch_tui.remote.address import SCHEME, Address
from rlwatch_tui.text.formatting import nearest, without_addresses
from rlwatch_tui.text.secrets import masked

_COMMANDS = {
    "demo": "replay four real runs: one games its reward, and one blows up",
    "check": "print one report; exit 1 if the run is in trouble, 2 if it cannot be read",
    "export": "print the history, the prompts or the completions as CSV or JSON Lines",
    "status": "print one short line, for a status bar",
    "follow": "watch without a screen, and print one line for each alert",
}
_OPTIONS_WITH_A_VALUE = {
    *("--format", "--fail-on", "--exit-on", "--log", "--config", "--html"),
    *("--notify", "--notify-on", "--on-alert", "--on-alert-rules", "--stop-on", "--pid"),
    *("--keys", "--grep", "--job", "--steps", "--points"),
}
STANDARD_INPUT = Path("-")
_PATH_HELP = "a run's folder, a folder of runs, a log file, or ssh://HOST/PATH"
_DEFAULT_PATH_HELP = "(default: the current folder, or for the screens your running job)"
# Shared code reads these options, also for the commands that do not have them.
_DEFAULTS = {
    "json": False,
    "markdown": False,
    "html": None,
    "fail_on": "critical",
    "log": None,
    "pid": None,
    "job": None,
    "slurm": False,
    "stream": None,
    "remote_paths": (),
    "is_bare": False,
    # Only the command does: a program that imports us may have threads, or a GPU's context.
    "may_fork": False,
    "lists_jobs": False,
    "delivery": None,
    "notify": None,
    "on_alert": None,
    "stop_on": None,
    "keep_good": False,
}


class UsageError(Exception):
    def __init__(self, parser: ArgumentParser, message: str) -> None:
        # A push address in the wrong place must not have its token printed.
        super().__init__(without_addresses(masked(message), "..."))
        self._parser = parser

    def exit(self) -> NoReturn:
        ArgumentParser.error(self._parser, str(self))


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(self, message)


def _path(word: str) -> Path:
    if re.match(r"\w+://", word):
        raise ArgumentTypeError("expected a path, not an address; each address needs its --notify")
    path = Path(word)
    if path == STANDARD_INPUT and word != "-":
        # It is a file called `./-`, which Path has turned into the word for standard input.
        return path.absolute()
    return path


def _run_path(word: str) -> "Path | Address":
    if not word.startswith(SCHEME):
        return _path(word)
    try:
        return Address.of(word)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


def _job(word: str) -> str:
    if not re.fullmatch(r"[0-9]+(?:_[0-9]+)?", word):
        raise ArgumentTypeError("expected a job's number, like 81234 or 81234_7")
    return word


def _globs(words: str) -> list[str]:
    globs = [word.strip() for word in words.split(",") if word.strip()]
    if not globs:
        raise ArgumentTypeError("expected keys, separated by commas")
    return globs


def _steps(text: str) -> tuple[float, float]:
    match = re.fullmatch(r"([0-9]{0,18}):([0-9]{0,18})|([0-9]{1,18})", text.replace(",", ""))
    if match is None:
        raise ArgumentTypeError("expected steps like 100:200, 100: or :200")
    first = int(match[1] or match[3] or 0)
    last = int(end) if (end := match[2] or match[3]) else math.inf
    if first > last:
        raise ArgumentTypeError("the first step is after the last")
    return first, last


def _points(text: str) -> int:
    if not re.fullmatch(r"0*[1-9][0-9]{0,17}", text):
        raise ArgumentTypeError("expected a number of rows, from 1")
    return int(text)


def _expression(text: str) -> re.Pattern[str]:
    from rlwatch_tui.text.matcher import mistake_in

    if mistake := mistake_in(text):
        raise ArgumentTypeError(f"{mistake}; to find that very text, write {re.escape(text)}")
    return re.compile(text)


def parse(argv: Sequence[str]) -> Namespace:
    words = list(argv)
    command = _take_command(words)
    parser = _parser(command)
    options, unknown = parser.parse_known_intermixed_args(words)
    if command == "watch" and options.paths and words[0] != "--":
        _refuse_misspelt_command(parser, words[0])
    if unknown:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    if command != "demo":
        _choose_runs(parser, options, command)
    if options.log and len(options.paths) > 1:
        parser.error("--log goes with one run only")
    if STANDARD_INPUT in getattr(options, "paths", ()) and command not in ("check", "export"):
        parser.error("only check and export read standard input; save it to a file to watch it")
    if command == "check" and options.json and options.markdown:
        parser.error("--json and --markdown both print; choose one")
    if command == "export":
        _check_export(parser, options)
    options.command = command
    return options


def _check_export(parser: ArgumentParser, options: Namespace) -> None:
    if options.grep and not options.completions:
        parser.error("--grep goes with --completions")
    if options.points and (options.prompts or options.completions):
        parser.error("--points goes with neither --prompts nor --completions")
    if options.steps and options.prompts:
        parser.error("--steps does not go with --prompts")


def _refuse_misspelt_command(parser: ArgumentParser, word: str) -> None:
    """Else it would wait for a folder of that name."""
    if word.isalpha() and not os.path.exists(word) and (meant := nearest(word, _COMMANDS, 0.8)):
        parser.error(
            f"there is no {word}; did you mean `rlwatch {meant}`? To wait for it, write ./{word}"
        )


def _choose_runs(parser: ArgumentParser, options: Namespace, command: str) -> None:
    options.remote_paths = [each for each in options.paths if isinstance(each, Address)]
    options.paths = [each for each in options.paths if isinstance(each, Path)]
    options.slurm = options.slurm or options.job is not None
    by_job = options.running or options.pid is not None or options.slurm
    has_paths = bool(options.paths or options.remote_paths)
    if by_job and (options.paths or options.log) and not options.stream:
        parser.error("--running, --pid, --slurm and --job go in place of PATH and --log")
    if options.remote_paths and (options.log or command == "export"):
        parser.error("ssh:// goes with neither export nor --log; run that on the host, with ssh")
    if command == "export" and not (has_paths or by_job):
        parser.error("the following arguments are required: PATH")
    options.is_bare = command == "watch" and not (has_paths or options.log or by_job)
    options.lists_jobs = by_job or options.is_bare
    if not (has_paths or by_job):
        options.paths = [Path()]


def _take_command(words: list[str]) -> str:
    """Removes and returns the first word that is no option or value, if it names a command."""
    previous = None
    for index, word in enumerate(words):
        if word == "--":
            break
        if not word.startswith("-") and previous not in _OPTIONS_WITH_A_VALUE:
            if word in _COMMANDS:
                return words.pop(index)
            break
        previous = word
    return "watch"


def _parser(command: str) -> ArgumentParser:
    """Options are added in the order in which the help lists them."""
    parser = _watch_parser() if command == "watch" else _command_parser(command)
    if command == "export":
        _add_export(parser)
        _add_runs(parser, _PATH_HELP)
    elif command != "demo":
        _add_runs(parser, f"{_PATH_HELP} {_DEFAULT_PATH_HELP}")
    if command in ("check", "follow"):
        parser.add_argument("--json", action="store_true", help="print JSON")
        # For another host's rlwatch. The value is the version of what they send each other.
        parser.add_argument("--stream", type=int, help=SUPPRESS)
    if command == "check":
        _add_check(parser)
    parser.add_argument(
        "--config", dest="config_path", type=_path, metavar="FILE", help="a TOML file of settings"
    )
    if command == "status":
        parser.add_argument("--tmux", action="store_true", help="colour it for tmux's status bar")
    if command in ("watch", "follow"):
        _add_delivery(parser)
    if command == "follow":
        _add_follow(parser)
    parser.add_argument("--ascii", action="store_true", help="draw with ASCII characters only")
    parser.set_defaults(**_DEFAULTS)
    return parser


def _add_runs(parser: ArgumentParser, path_help: str) -> None:
    parser.add_argument("paths", type=_run_path, nargs="*", metavar="PATH", help=path_help)
    parser.add_argument("--log", type=_path, metavar="FILE", help="a console log kept elsewhere")
    jobs = parser.add_mutually_exclusive_group()
    jobs.add_argument(
        "--running",
        action="store_true",
        help="in place of PATH: your training jobs on this machine",
    )
    jobs.add_argument("--pid", type=int, metavar="N", help="in place of PATH: that job")
    jobs.add_argument("--slurm", action="store_true", help="in place of PATH: your Slurm jobs")
    jobs.add_argument(
        "--job", type=_job, metavar="ID", help="in place of PATH: that Slurm job, or that array"
    )


def _add_export(parser: ArgumentParser) -> None:
    rows = parser.add_mutually_exclusive_group()
    rows.add_argument(
        "--keys", type=_globs, metavar="GLOB,...", help="only these keys, such as 'reward,text/*'"
    )
    rows.add_argument(
        "--prompts", action="store_true", help="one row a prompt, with how often it tied"
    )
    rows.add_argument("--completions", action="store_true", help="one row a completion")
    parser.add_argument(
        "--grep", type=_expression, metavar="REGEX", help="only the completions that match"
    )
    parser.add_argument("--steps", type=_steps, metavar="A:B", help="only these, ends included")
    parser.add_argument(
        "--points", type=_points, metavar="N", help="at most N rows, with the extremes and any NaN"
    )
    parser.add_argument("--format", choices=("csv", "jsonl"), default="csv", help="default: csv")


def _add_check(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--fail-on",
        choices=("warning", "critical"),
        help="the health from which to exit 1 (default: critical)",
    )
    parser.add_argument(
        "--html", type=_path, metavar="FILE", help="also write a page with charts, to send"
    )
    parser.add_argument(
        "--markdown", action="store_true", help="print a short form for an issue or a chat"
    )


def _add_follow(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--exit-on",
        choices=("critical", "finish"),
        help="stop then, or when the run ends, with check's exit code",
    )
    parser.add_argument("--test-notify", action="store_true", help="push a test message, and exit")


def _add_delivery(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("while you are away")
    group.add_argument(
        "--notify", action="append", metavar="URL", help="push alerts to an Apprise address"
    )
    group.add_argument(
        "--notify-on",
        choices=("warning", "critical"),
        help="the least severity to push (default: critical)",
    )
    group.add_argument(
        "--on-alert", metavar="COMMAND", help="run this when an incident becomes critical"
    )
    group.add_argument(
        "--on-alert-rules", metavar="RULES", help="only for these rules, separated by commas"
    )
    group.add_argument(
        "--stop-on", metavar="RULES", help="stop the job when one of these rules turns critical"
    )
    group.add_argument(
        "--keep-good",
        action="store_true",
        help="when trouble starts, keep the last good checkpoint in RUN/rlwatch-kept/",
    )


def _watch_parser() -> ArgumentParser:
    commands = "\n".join(f"  {name:8}{summary}" for name, summary in _COMMANDS.items())
    parser = _Parser(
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
    return _Parser(
        prog=f"rlwatch {command}",
        description=f"{summary[0].upper()}{summary[1:]}.",
        allow_abbrev=False,
    )
