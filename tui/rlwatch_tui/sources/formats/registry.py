"""The formats, and the one place that says whether a file may be a log, and of which format."""

import re
import stat
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from rlwatch_tui.sources.formats.console.source import ConsoleSource
from rlwatch_tui.sources.formats.csv_table import CsvSource
from rlwatch_tui.sources.formats.events import EventSource
from rlwatch_tui.sources.formats.json_lines import JsonLinesSource
from rlwatch_tui.sources.formats.json_table import JsonTableSource
from rlwatch_tui.sources.formats.opening import GZIP_SUFFIX, HOLE, open_log
from rlwatch_tui.sources.formats.state import StateSource
from rlwatch_tui.sources.formats.trackio_database import BusyError, TrackioSource
from rlwatch_tui.sources.formats.trackio_inbox import is_writer_folder
from rlwatch_tui.sources.formats.wandb_run import WandbSource
from rlwatch_tui.sources.limits import MOST_RECORD_BYTES
from rlwatch_tui.sources.problem import NOT_TEXT, BadInputError
from rlwatch_tui.sources.source import Source
from rlwatch_tui.text.patterns import pattern

# The first that recognises a file's content reads it.
READERS: tuple[type[Source], ...] = (
    EventSource,
    WandbSource,
    TrackioSource,
    JsonTableSource,
    JsonLinesSource,
    StateSource,
    CsvSource,
    ConsoleSource,
)


def _any_of(expressions: Iterable[str], flags: int = 0) -> re.Pattern[str]:
    return pattern("|".join(expression for expression in expressions if expression), flags)


_HEAD_BYTES = 64 * 1024
_FORMATS = [reader.format for reader in READERS]
_TRAINER_FILE = _any_of(format.trainer_file_names for format in _FORMATS)
_LOG_FILE = _any_of((format.file_names for format in _FORMATS), re.IGNORECASE)
_HISTORY_FILE = _any_of(format.file_names for format in _FORMATS if format.only_at_saves)
_COLLECTION_FILE = _any_of((format.collection_names for format in _FORMATS), re.IGNORECASE)
# Hidden files, and those of a model or a data set, which have the names of logs and can be large.
_NEVER_LOGS = pattern(
    r"\..*|completions\.jsonl|merges\.txt"
    r"|(?:.*_)?(?:config|tokenizer|vocab|tokens|tokens_map|args|results|index)\.(?:json|txt)"
)


def is_trainer_file(name: str) -> bool:
    return bool(_TRAINER_FILE.fullmatch(name))


def may_be_log(name: str) -> bool:
    """Whether a file that was found, rather than named, is worth a look at its content."""
    name = name.removesuffix(GZIP_SUFFIX)
    if _NEVER_LOGS.fullmatch(name):
        return False
    return bool(_LOG_FILE.fullmatch(name)) or is_trainer_file(name)


def reader_for(path: Path) -> type[Source] | None:
    """None for an empty file."""
    if is_writer_folder(path):
        return TrackioSource
    head = _head(path)
    return _reader_of(head) if head.strip() else None


def may_hold_runs(name: str) -> bool:
    """Whether a file that was found, rather than named, is worth asking for its runs."""
    name = name.removesuffix(GZIP_SUFFIX)
    return bool(_COLLECTION_FILE.fullmatch(name)) and not _NEVER_LOGS.fullmatch(name)


def runs_in(path: Path) -> list[Path]:
    """The runs of a file that may hold several, each as `FILE/NAME`."""
    with suppress(OSError, BadInputError, BusyError):
        head = _head(path)
        return [path / name for name in _reader_of(head).runs_in(path, head)]
    return []


def holds_a_whole_run(path: Path) -> bool:
    """Whether a file is a run's complete history, so that two such files are two runs."""
    if not _HISTORY_FILE.fullmatch(path.name):
        return False
    try:
        return _holds_a_whole_run(path, path.stat().st_mtime_ns)
    except (OSError, BadInputError):
        return False


@lru_cache(maxsize=1024)
def _holds_a_whole_run(path: Path, _modified: int) -> bool:
    """`_modified` is only part of the cache's key."""
    head = _head(path)
    return _reader_of(head).holds_a_whole_run(head)


def _head(path: Path) -> bytes:
    # Opening a pipe would block, and reading it would take its data from whoever it is for.
    if not stat.S_ISREG(path.stat().st_mode):
        raise BadInputError("not a regular file; save the output to a file first")
    with open_log(path, unpack_limit=MOST_RECORD_BYTES) as file:
        head = file.read(_HEAD_BYTES)
        # A log that was emptied while its writer went on starts with a long run of NULs.
        while not head.strip(b"\0") and (piece := file.read(_HEAD_BYTES)):
            head = piece
            if head.strip(b"\0"):
                head += file.read(_HEAD_BYTES)
        if b"\n" not in head:
            # A first row may be longer than the head.
            head += file.readline(MOST_RECORD_BYTES)
        return head


def _reader_of(head: bytes) -> type[Source]:
    text = HOLE.sub(b"\n", head).lstrip(b"\0")
    for reader in READERS:
        if reader.recognises(head if reader.format.is_binary else text):
            return reader
    raise BadInputError(NOT_TEXT)
