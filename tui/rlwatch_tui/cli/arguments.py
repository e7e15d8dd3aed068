"""The commands and their options."""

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
from rlwatch_tui.text.formatting import without_addresses
from rlwatch_tui.text.secrets import masked

_COMMANDS = {
    "demo": "replay a small sweep of real runs, one of which fails",
    "check": "print one report; exit 1 if the run is in trouble, 2 if it cannot be read",
    "export": "print the history, the prompts or the completions as CSV or JSON Lines",
    "status": "print one short line, for a status bar",
    "follow": "watch without a screen, and print one line for each alert",
}
_OPTIONS_WITH_A_VALUE = {
    *("--format", "--fail-on", "--exit-on", "--log", "--config", "--html"),
    *("--notify", "--notify-on", "--on-alert", "--on-alert-rules", "--stop-on", "--pid"),
    *("--keys", "--grep", "--job"),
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
    "lists_jobs": False,
    "delivery": None,
    "notify": None,
    "on_alert": None,
    "stop_on": None,
    "keep_good": False,
}


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        # A push address in the wrong place must not have its token printed.
        super().error(without_addresses(masked(message), "..."))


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


def _expression(text: str) -> re.Pattern[str]:
    from rlwatch_tui.text.matcher import mistake_in

    if mistake := mistake_in(text):
        raise ArgumentTypeError(f"{mistake}; to find that very text, write {re.escape(text)}")
    return re.compile(text)


def parse(argv: Sequence[str]) -> Namespace:
    words = list(argv)
    command = _take_command(words)
    parser = _parser(command)
    options = parser.parse_intermixed_args(words)
    if command != "demo":
        _choose_runs(parser, options, command)
    if options.log and len(options.paths) > 1:
        parser.error("--log goes with one run only")
    if STANDARD_INPUT in getattr(options, "paths", ()) and command not in ("check", "export"):
        parser.error("only check and export read standard input; save it to a file to watch it")
    if command == "check" and options.json and options.markdown:
        parser.error("--json and --markdown both print; choose one")
    if command == "export" and options.grep and not options.completions:
        parser.error("--grep goes with --completions")
    options.command = command
    return options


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
