"""Keeping a checkpoint from rotation, by a copy in a folder that the trainer does not look in.

The copy is made under a hidden name and renamed once it is whole. So no half of one is ever seen,
and of two watchers that keep the same checkpoint, one wins and the other finds it kept.
"""

import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from enum import Enum
from pathlib import Path
from typing import NamedTuple

from rlwatch_tui.runs.snapshot import Snapshot
from rlwatch_tui.sources.find.checkpoints import KEPT_FOLDER, Checkpoint, find_checkpoints
from rlwatch_tui.sources.kept_copies import LoggedRow, find_kept_copies, note_path, read_note
from rlwatch_tui.text.formatting import plain, reason, size
from rlwatch_tui.trainers.choice import setting
from rlwatch_tui.trainers.roles import Role

# Each kept copy takes a checkpoint's room once its original is rotated away.
MOST_COPIES = 5
# A folder that has not changed for this long is neither being written nor being deleted.
_QUIET_SECONDS = 1.0
_LONGEST_WAIT_SECONDS = 600.0
# The values of these tell one attempt of a run from another.
_IDENTIFYING_ROLES = (Role.REWARD, Role.LOSS, Role.GRAD_NORM, Role.KL, Role.ENTROPY, Role.LENGTH)


class KeepStage(Enum):
    COPYING = "copying"
    KEPT = "kept"
    ALREADY_KEPT = "already kept"
    # There are as many kept copies as there may be.
    FULL = "full"
    FAILED = "failed"


class KeepNews(NamedTuple):
    stage: KeepStage
    # A sentence without its full stop.
    text: str
    # The copy, once there is one.
    copy: Checkpoint | None = None

    @property
    def has_failed(self) -> bool:
        return self.stage in (KeepStage.FULL, KeepStage.FAILED)


class _RefusalError(Exception):
    """Its text says why the checkpoint cannot be kept."""


class _Contents(NamedTuple):
    """What a folder holds, by paths relative to it."""

    # Each comes after the one that holds it.
    folders: tuple[Path, ...]
    file_sizes: Mapping[Path, int]
    # When a file was last written, and when one was last added or removed.
    written_at: float
    listing_changed_at: float

    @classmethod
    def of(cls, top: Path) -> "_Contents":
        folders = []
        file_sizes = {}
        written_at = 0.0
        listing_changed_at = 0.0
        for folder, _, names in os.walk(top, onerror=_raise, followlinks=True):
            relative = Path(folder).relative_to(top)
            folders.append(relative)
            for name in names:
                status = os.stat(top / relative / name)
                file_sizes[relative / name] = status.st_size
                written_at = max(written_at, status.st_mtime)
            listing_changed_at = max(listing_changed_at, os.stat(folder).st_mtime)
        return cls(tuple(folders), file_sizes, written_at, listing_changed_at)


def keep(run: Snapshot, checkpoint: Checkpoint, most_copies: int) -> Iterator[KeepNews]:
    """The last news is the result. Any before it says that the result will take a while."""
    name = plain(checkpoint.path.name)
    try:
        yield from _keep(run, checkpoint, most_copies)
    except _RefusalError as refusal:
        yield KeepNews(KeepStage.FAILED, f"rlwatch could not keep {name}: {refusal}")
    except OSError as error:
        why = f"{error.filename or checkpoint.path}: {reason(error)}"
        if isinstance(error, FileNotFoundError):
            why = f"the trainer may be deleting it ({why})"
        yield KeepNews(KeepStage.FAILED, f"rlwatch could not keep {name}: {plain(why)}")


def _keep(run: Snapshot, checkpoint: Checkpoint, most_copies: int) -> Iterator[KeepNews]:
    name = plain(checkpoint.path.name)
    folder = checkpoint.run_folder / KEPT_FOLDER
    target = folder / checkpoint.path.name
    copy = checkpoint._replace(path=target, kept_copy=target)
    if os.path.lexists(target):
        yield _found_there(run, copy)
        return
    if checkpoint.is_borrowed:
        raise _RefusalError("it lies in another run's folder, where this run deletes nothing")
    copies = len(find_kept_copies(checkpoint.run_folder))
    if copies >= most_copies:
        why = f"{plain(str(folder))} holds {copies} already; delete one"
        yield KeepNews(KeepStage.FULL, f"rlwatch did not keep {name}: {why}")
        return

    contents = _contents_at_rest(checkpoint.path)
    _require_whole(checkpoint, contents)
    folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as scratch:
        staged = Path(scratch, target.name)
        how = "as hard links"
        try:
            _transfer(checkpoint.path, contents, staged, _link)
        except FileNotFoundError:
            raise
        except OSError as error:
            why = f"hard links failed ({reason(error)})"
            _require_room(folder, contents, why)
            yield KeepNews(
                KeepStage.COPYING, f"rlwatch is copying {name}, since {why}; do not quit"
            )
            how = f"as a copy, since {why}"
            staged = Path(scratch, "copy")
            _transfer(checkpoint.path, contents, staged, shutil.copy2)
        if _Contents.of(staged).file_sizes != contents.file_sizes:
            raise _RefusalError("it changed while it was being kept")
        is_first = _publish(staged, target, _row_at(run, checkpoint.step))
    if not is_first:
        yield _found_there(run, copy)
        return
    text = f"rlwatch kept {name} in {plain(str(folder))}, {how}"
    if setting(run.settings.values, "push_to_hub") is True:
        text += "; move it before push_to_hub uploads it with the run's folder"
    yield KeepNews(KeepStage.KEPT, text, copy)


def _found_there(run: Snapshot, copy: Checkpoint) -> KeepNews:
    where = plain(str(copy.path))
    if not any(each.checkpoint.path == copy.path for each in find_kept_copies(copy.run_folder)):
        raise _RefusalError(f"{where} is there, and is no whole checkpoint; move it away")
    row = read_note(copy.path)
    if row and row.is_contradicted_by({metric.key: metric.series for metric in run.metrics}):
        raise _RefusalError(f"{where} is from another attempt; move it away")
    text = f"rlwatch has already kept {plain(copy.path.name)} in {plain(str(copy.path.parent))}"
    return KeepNews(KeepStage.ALREADY_KEPT, text, copy)


def _contents_at_rest(folder: Path) -> _Contents:
    """Other ranks may still write after the file that marks a checkpoint as saved."""
    deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
    contents = _Contents.of(folder)
    while time.time() - max(contents.written_at, contents.listing_changed_at) < _QUIET_SECONDS:
        if time.monotonic() > deadline:
            raise _RefusalError("it is still being written")
        time.sleep(_QUIET_SECONDS)
        before = contents
        contents = _Contents.of(folder)
        if len(contents.file_sizes) < len(before.file_sizes):
            raise _RefusalError("the trainer is deleting it")
        if contents == before:
            break
    return contents


def _require_whole(checkpoint: Checkpoint, contents: _Contents) -> None:
    on_disk = find_checkpoints(checkpoint.run_folder, [checkpoint.layout])
    whole = [each for each in on_disk if each.saved_at]
    if not any(each.path == checkpoint.path for each in whole):
        raise _RefusalError("it is no longer whole")
    # Rotation follows a later save, and can take long over each large file.
    later = next((each for each in whole if each.step > checkpoint.step), None)
    if later is None or contents.listing_changed_at <= max(
        later.saved_at or 0, contents.written_at
    ):
        return
    if len(contents.file_sizes) < len(_Contents.of(later.path).file_sizes):
        raise _RefusalError("some of its files have been deleted")


def _require_room(folder: Path, contents: _Contents, why_copied: str) -> None:
    """A copy must not take the room of the trainer's next save, which is as large."""
    needed = 2 * sum(contents.file_sizes.values())
    free = shutil.disk_usage(folder).free
    if free < needed:
        raise _RefusalError(
            f"{why_copied}, and a copy and the next save need {size(needed)}, "
            f"but {size(free)} is free"
        )


def _transfer(
    source: Path, contents: _Contents, target: Path, transfer_file: Callable[[Path, Path], object]
) -> None:
    for folder in contents.folders:
        (target / folder).mkdir()
    for file in contents.file_sizes:
        transfer_file(source / file, target / file)


def _link(source: Path, target: Path) -> None:
    # A symbolic link would dangle once rotation deletes what it points to.
    os.link(os.path.realpath(source), target)


def _publish(staged: Path, target: Path, row: LoggedRow) -> bool:
    """Returns False if another watcher has got there first."""
    if os.path.lexists(target):
        return False
    note = note_path(staged)
    note.write_text(row.as_note())
    note.replace(note_path(target))
    try:
        # This fails on a folder that holds anything, so it overwrites nothing.
        staged.rename(target)
    except OSError:
        if os.path.lexists(target):
            return False
        raise
    return True


def _row_at(run: Snapshot, step: int) -> LoggedRow:
    """The last row up to a step."""
    logged = {each.key: each.series for each in run.metrics if each.role in _IDENTIFYING_ROLES}
    reached = (each for each in logged.values() if each.count_through(step))
    last = max((each.steps[each.count_through(step) - 1] for each in reached), default=step)
    windows = {key: series.between(last, last) for key, series in logged.items()}
    return LoggedRow(last, {key: window.values[0] for key, window in windows.items() if window})


def _raise(error: OSError) -> None:
    raise error
