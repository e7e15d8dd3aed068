"""Which reader a file needs, by its content."""

import re
import stat
from pathlib import Path

from rlwatch_tui.sources.formats.console import ConsoleSource
from rlwatch_tui.sources.formats.csv_table import CsvSource
from rlwatch_tui.sources.formats.events import EventSource
from rlwatch_tui.sources.formats.json_lines import JsonLinesSource
from rlwatch_tui.sources.formats.state import StateSource
from rlwatch_tui.sources.problem import NOT_TEXT, BadInputError
from rlwatch_tui.sources.source import Source

_HEAD_BYTES = 64 * 1024
_CONTROL_BYTES = bytes(set(range(32)) - set(b"\a\b\t\n\f\r\x1b"))
# Ray leaves a few NUL bytes in its logs.
_MOST_CONTROL_SHARE = 0.05
# `[INFO]`, `[2026-…` and `{'loss'` open console logs; Kaggle wraps one in a JSON array.
_OPENS_JSON = re.compile(
    rb'(?:\xef\xbb\xbf)?[\s|]*(?:\{[\s|]*(?:["}]|\Z)'
    rb'|\[[\s|]*(?:\{(?!\s*"stream_name")|[\["\]]|[0-9.]+\s*,|\Z))'
)


def reader_for(path: Path) -> type[Source] | None:
    """None for an empty file. Text of no other kind is taken for a console log."""
    # Opening a pipe would block, and reading it would take its data from whoever it is for.
    if not stat.S_ISREG(path.stat().st_mode):
        raise BadInputError("not a regular file; save the output to a file first")
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if not head.strip():
        return None
    if EventSource.recognises(head):
        return EventSource
    # A log emptied while its writer goes on starts with a hole.
    text = head.lstrip(b"\0")
    if len(text) - len(text.translate(None, _CONTROL_BYTES)) > _MOST_CONTROL_SHARE * len(text):
        raise BadInputError(NOT_TEXT)
    if JsonLinesSource.recognises(text):
        return JsonLinesSource
    if _OPENS_JSON.match(text):
        return StateSource
    return CsvSource if CsvSource.recognises(text) else ConsoleSource
