"""All that has been read of one run. It is frozen plain data, so any thread may keep it."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from rlwatch_tui.sources.facts import RunFacts
from rlwatch_tui.sources.find.checkpoints import Checkpoint
from rlwatch_tui.sources.formats.format import Format
from rlwatch_tui.sources.problem import Problem
from rlwatch_tui.sources.stop_record import StopRecord
from rlwatch_tui.store.series import EMPTY, SeriesView
from rlwatch_tui.store.store import Abandoned, StoreView


class LogInfo(NamedTuple):
    """One log of a run. Fields without a comment are explained in `Source`."""

    serial: int
    path: Path
    # With links followed, to compare with a process's open files.
    real_path: Path
    format: Format
    # The step from which a later attempt replaces its rows. Infinite for a log of the latest
    # attempt, and None for one that is left out.
    used_until: float | None
    # It has no rows, but shows that this run's trainer has started.
    shows_start: bool
    last_step: int | None
    # It holds more than evaluations.
    has_training_rows: bool
    # It has few of a trainer's keys, and may be a table of scores that another program writes.
    is_side_file: bool
    rows: int
    times: SeriesView
    has_clock: bool
    clock_has_zone: bool
    written_at: float | None
    alive_at: float | None
    started_at: float | None
    starting: bool
    signs_of_life: int
    rereads: int
    is_confirmed: bool
    # When a file was last added to its folder or removed from it.
    folder_changed_at: float | None
    # If it was copied or moved, it kept the date of its last write.
    keeps_date: bool

    @property
    def is_timed(self) -> bool:
        """Whether it has rows that carry the time of day."""
        return self.has_clock and bool(self.times)

    @property
    def active_at(self) -> float:
        """The date of its last row or other sign of life; 0 if it has none."""
        return max(self.written_at or 0, self.alive_at or 0)


class Console(NamedTuple):
    """A log that holds what the trainer printed."""

    path: Path
    # The last lines, for a log that is not itself a text file.
    lines: tuple[bytes, ...] | None = None


class StopRequest(NamedTuple):
    """How to ask the callback to stop."""

    path: Path
    # The request must carry this mark, so that it never stops a later attempt.
    attempt: str
    is_writable: bool = True


class WatchedFolder(NamedTuple):
    """A folder in which a change may bring news; for a missing one, the nearest above it."""

    # With links followed, as file events name it.
    path: str
    # A folder that was deleted and made again has a new inode, and needs a new watch.
    inode: int


class RunData(NamedTuple):
    path: Path
    real_path: Path
    is_folder: bool = False
    # The rows of all its logs, merged.
    store: StoreView = StoreView()
    # When each step was logged.
    clock: SeriesView = EMPTY
    facts: RunFacts = RunFacts()
    # Those in use come first, the newest leading.
    logs: tuple[LogInfo, ...] = ()
    # The real paths of the logs that the user named, whether or not they have rows.
    named_logs: tuple[Path, ...] = ()
    consoles: tuple[Console, ...] = ()
    checkpoints: tuple[Checkpoint, ...] = ()
    # The copies of this attempt's checkpoints that rlwatch has kept from rotation.
    kept_copies: tuple[Checkpoint, ...] = ()
    # The first step of each attempt that took over from an earlier one.
    resumes: tuple[int, ...] = ()
    # The rows that resumes have thrown away, the newest attempt first.
    abandoned: tuple[Abandoned, ...] = ()
    # For the first step of each resumed attempt, each changed setting before and after.
    changed_settings: Mapping[int, Mapping[str, tuple[object, object]]] = {}
    # When the last step was first written.
    written_at: float | None = None
    # The silence that the logs show for certain; infinite unless all of them hold rows back.
    proven_silence: float = math.inf
    # The machine's load as a tracker recorded it, by the second.
    samples: Mapping[str, SeriesView] = {}
    stop_request: StopRequest | None = None
    stop_record: StopRecord | None = None
    # Its logs were written side by side, so each is a run of its own.
    holds_several_runs: bool = False
    problems: tuple[Problem, ...] = ()
    # Why the path cannot count as read.
    error: Problem | None = None
    folders: frozenset[WatchedFolder] = frozenset()

    @property
    def used_logs(self) -> list[LogInfo]:
        return [log for log in self.logs if log.used_until is not None]

    @property
    def current_logs(self) -> list[LogInfo]:
        """Those of the latest attempt."""
        return [log for log in self.logs if log.used_until == math.inf]

    @property
    def active_logs(self) -> list[LogInfo]:
        """Those that the trainer writes now, with or without rows."""
        return [log for log in self.logs if log.used_until == math.inf or log.shows_start]

    @property
    def has_log(self) -> bool:
        return bool(self.used_logs or self.active_logs or self.facts.ending)

    @property
    def comes_only_at_saves(self) -> bool:
        current = self.current_logs
        return bool(current) and all(log.format.only_at_saves for log in current)
