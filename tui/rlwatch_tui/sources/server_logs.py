"""A trainer that dies waiting for a sampling server has not seen why. That server's log has."""

import os
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from rlwatch_tui.sources.facts import Ending
from rlwatch_tui.sources.formats.console.lines import decode
from rlwatch_tui.text.secrets import masked

_SUFFIXES = (".log", ".out", ".err", ".txt")
_MOST_FILES = 50
_TAIL_BYTES = 256 * 1024
# A trainer waits for this long at most, and a server may be ended as long after it.
_LONGEST_WAIT_SECONDS = 4 * 3600
_SERVER_NAME = re.compile(r"(?i)vllm|sglang|serve|inference")
_SERVED = re.compile(r'"POST /[^"]*" 200 OK')
_ERROR = re.compile(r"\b[A-Z][\w.]{0,80}(?:Error|Exception): .+")
_SHOWN_LENGTH = 200
_MASKED_LENGTH = 1000


def with_server_error(ending: Ending, folder: Path, own_logs: Collection[Path]) -> Ending:
    if not ending.error.is_wait:
        return ending
    dated = []
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.endswith(_SUFFIXES) and Path(entry) not in own_logs and entry.is_file():
                dated.append((abs(entry.stat().st_mtime - ending.written_at), Path(entry)))
    for gap, path in sorted(dated)[:_MOST_FILES]:
        if gap <= _LONGEST_WAIT_SECONDS and (error := _first_error(path)):
            return ending._replace(error=ending.error._replace(server_error=(path.name, error)))
    return ending


def _first_error(path: Path) -> str | None:
    """The first since the last request that it served. None if it is no server's log."""
    try:
        with path.open("rb") as file:
            file.seek(max(os.fstat(file.fileno()).st_size - _TAIL_BYTES, 0))
            lines = [decode(line) for line in file.read(_TAIL_BYTES).splitlines()]
    except OSError:
        return None
    served = [index for index, line in enumerate(lines) if _SERVED.search(line)]
    if not (served or _SERVER_NAME.search(path.name)):
        return None
    errors = map(_ERROR.search, lines[max(served, default=0) :])
    first = next(filter(None, errors), None)
    return masked(first[0][:_MASKED_LENGTH])[:_SHOWN_LENGTH].strip() if first else None
