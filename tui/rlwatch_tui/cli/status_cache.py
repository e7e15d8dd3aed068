"""`status`'s last answers, since a status bar asks the same thing every few seconds.

An answer is given again only while every file and folder that was looked at for it is unchanged,
and only until silence alone would change it. This module is all that is imported to find one.
"""

import json
import os
import sys
import time
import zlib
from collections.abc import Mapping, Sequence

Stamp = list[int] | None

_SLOTS = 256
# These say where logs and configs are, or how their times are read.
_VARIABLES = "HOME TZ XDG_CONFIG_HOME HF_HOME TRACKIO_DIR WANDB_DIR RLWATCH_DEBUG".split()
_SECOND_NS = 10**9
# A file can change twice within one tick of its clock. Some file systems tick in whole seconds.
_FINE_TICK_NS, _COARSE_TICK_NS = _SECOND_NS // 50, 2 * _SECOND_NS
# Kept from before `traced_files` replaces it.
_stat = os.stat


def stamp_of(path: str) -> Stamp:
    try:
        status = _stat(path)
    except (OSError, ValueError):
        return None
    return [status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino]


def recall(words: Sequence[str]) -> str | None:
    try:
        question = _question(words)
        with open(_slot(question), "rb") as file:
            entry = json.loads(file.read())
        is_current = (
            entry["question"] == question
            and entry["since"] <= time.time() < entry["until"]
            and all(stamp_of(path) == stamp for path, stamp in entry["files"].items())
        )
        return str(entry["line"]) if is_current else None
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None


def remember(
    words: Sequence[str], line: str, files: Mapping[str, Stamp], since: float, until: float
) -> None:
    """`since` is a moment before any of the stamps was taken."""
    if not all(_has_settled(stamp, since) for stamp in files.values() if stamp):
        return
    try:
        question = _question(words)
        entry = {"question": question, "line": line, "files": files, "since": since, "until": until}
        os.makedirs(os.path.dirname(slot := _slot(question)), mode=0o700, exist_ok=True)
        # Half a file is not JSON, so a reader that comes in between just works the answer out.
        with open(slot, "w", encoding="ascii") as file:
            file.write(json.dumps(entry))
    except OSError:
        return


def _has_settled(stamp: list[int], since: float) -> bool:
    changed = max(stamp[:2])
    return changed + (_FINE_TICK_NS if changed % _SECOND_NS else _COARSE_TICK_NS) < since * 1e9


def _question(words: Sequence[str]) -> str:
    variables = [os.environ.get(name) for name in _VARIABLES]
    return ascii((list(words), os.getcwd(), variables, sys.stdout.encoding, __file__))


def _slot(question: str) -> str:
    folder = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.path.join(folder, "rlwatch", f"status-{zlib.crc32(question.encode()) % _SLOTS}.json")
