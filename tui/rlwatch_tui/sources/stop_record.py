"""The file by which every watcher of a run learns that rlwatch has signalled its job."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from rlwatch_tui.sources.rows import as_step, json_object

_FORMAT = 1
_NAME = "rlwatch.stopped"
_MOST_BYTES = 64 * 1024
_LONGEST_CAUSE = 40


class StopRecord(NamedTuple):
    # The file's own date, so that it compares with the dates of the logs beside it.
    written_at: float
    # The job's processes were seen to end.
    has_ended: bool
    # The step that the run had reached, and the rule that it was stopped for, if any.
    step: int
    cause: str


def record_path(run: Path, is_folder: bool) -> Path:
    return run / _NAME if is_folder else run.with_name(f"{run.name}.{_NAME}")


def write_record(
    path: Path, pid: int, logs: Iterable[Path], step: int, cause: str, has_ended: bool
) -> None:
    record = {
        "rlwatch": _FORMAT,
        "pid": pid,
        "logs": sorted(log.name for log in logs),
        "step": step,
        "cause": cause,
        "ended": has_ended,
    }
    # Another watcher must never find half a record.
    draft = path.with_name(f"{path.name}.new")
    draft.write_text(json.dumps(record) + "\n")
    draft.replace(path)


def find_record(run: Path, is_folder: bool, logs: Sequence[Path]) -> StopRecord | None:
    """The newest, whether the stop was asked of the run's folder or of one of its logs."""
    found = [_read(record_path(run, is_folder))]
    if is_folder:
        found += [_read(record_path(log, is_folder=False)) for log in logs]
    else:
        found.append(_read(run.with_name(_NAME), must_list=run.name))
    return max(filter(None, found), default=None)


def _read(path: Path, must_list: str | None = None) -> StopRecord | None:
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            record = json_object(file.read(_MOST_BYTES)) or {}
        written_at = path.stat().st_mtime
    except OSError:
        return None
    logs = record.get("logs")
    if not isinstance(logs, list) or (must_list and must_list not in logs):
        return None
    step = as_step(record.get("step")) or 0
    cause = str(record.get("cause") or "")[:_LONGEST_CAUSE]
    return StopRecord(written_at, record.get("ended") is True, step, cause)
