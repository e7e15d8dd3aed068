"""What every reader of a log format provides."""

import itertools
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from rlwatch_tui.sources.facts import Facts
from rlwatch_tui.sources.formats.format import Format
from rlwatch_tui.sources.left_out import LeftOutRows
from rlwatch_tui.sources.problem import BadInputError, Problem
from rlwatch_tui.store.series import Series
from rlwatch_tui.store.store import Store
from rlwatch_tui.trainers.keys import SUMMARY_KEY

# Told the share of a long read that is done. It may raise, to abandon the read.
Progress = Callable[[float], None]

_serials = itertools.count()


class ReadOptions(NamedTuple):
    """What the user's config says about reading."""

    # The keys that it names, which make a file with them a log.
    own_keys: frozenset[str] = frozenset()
    # Regular expressions for console rows, in which each named group is a metric.
    lines: tuple[str, ...] = ()


class Stamp(NamedTuple):
    """Enough of a file's status to tell that it changed."""

    modified_ns: int
    size: int
    inode: int
    # Moves when permissions are put right, which must bring another try.
    touched_ns: int

    @classmethod
    def of(cls, status: os.stat_result) -> "Stamp":
        return cls(status.st_mtime_ns, status.st_size, status.st_ino, status.st_ctime_ns)

    @property
    def modified(self) -> float:
        return self.modified_ns / 1e9


class Source(ABC):
    """One log of a run, read a little further at each poll. What it has read, it keeps."""

    format: Format
    why_empty = "it has no rows yet"

    def __init__(self, path: Path) -> None:
        self.path = path
        # Tells it from every other log for good, while its path may move to a newer checkpoint.
        self.serial = next(_serials)
        # Which of them to read, in a file that holds several runs.
        self.part: str | None = None
        # It was given no part, and has found the rows of several runs.
        self.holds_several_runs = False
        # Set before the first poll.
        self.options = ReadOptions()
        self.store = Store()
        self.facts = Facts()
        # For each resume within this log, its first step and the settings until then.
        self.settings_before: dict[int, dict[str, object]] = {}
        # The machine's load as a tracker recorded it, by the second.
        self.samples = Store()
        self.problem: Problem | None = None
        self.left_out = LeftOutRows()
        # When the newest data was written, in seconds since the epoch.
        self.written_at: float | None = None
        # When the log last showed the trainer at work without a new row, as a progress bar does.
        self.alive_at: float | None = None
        self.signs_of_life = 0
        # The log shows that an attempt has begun, and whether its first step is still to come.
        self.has_begun = False
        self.starting = False
        self.started_at: float | None = None
        # How often the file was found replaced, and was read again from its start.
        self.rereads = 0
        # When each step was logged: since the epoch if `has_clock`, else since some start.
        self.times = Series()
        self.has_clock = self.format.has_clock
        # A time of day with no zone can be hours off, so it tells the pace but not the age.
        self.clock_has_zone = True
        # Set for a file that was found rather than named, which may well be no log at all.
        self.was_found = False
        # Set for a tracker's run that may be another folder's, so that it overrules no other log.
        self.is_doubtful = False

    @staticmethod
    @abstractmethod
    def recognises(head: bytes) -> bool:
        """Whether a file that begins with these bytes is of this format."""

    @staticmethod
    def holds_a_whole_run(head: bytes) -> bool:
        """Whether the file is a complete history, so that two of them are two runs."""
        return False

    @classmethod
    def runs_in(cls, path: Path, head: bytes) -> list[str]:
        """The names of the runs in a file, which begins so, of a format that can hold several."""
        return []

    @property
    def console_lines(self) -> tuple[bytes, ...] | None:
        """The last lines that the trainer printed, for a log that holds them but is not text."""
        return None

    def leave_out(
        self, reason: str, rows: int = 1, *, line: int | None = None, may_be_latest: bool = False
    ) -> None:
        """Count rows that were read but are not shown. Each reason becomes one notice.

        `reason` ends the sentence "left out 3 rows …", as "with no step" does. With
        `may_be_latest` they may be the run's next rows, and it is not ok until a later step is
        shown. The counts start again when the file is read again, or at `left_out.clear`.
        """
        if rows:
            self.left_out.add(reason, rows, line, self.store.last_step if may_be_latest else None)

    @property
    def notices(self) -> list[Problem]:
        return self.left_out.notices(self.path, self.store.last_step)

    def choose_part(self, runs: Sequence[str]) -> str:
        if self.part is None and len(runs) > 1:
            self.holds_several_runs = True
            raise BadInputError(f"it holds {len(runs)} runs; name one, as in {self.path / runs[0]}")
        if not runs:
            raise BadInputError("it has no runs yet")
        if self.part not in (None, *runs):
            raise BadInputError(f"it has no run named {self.part}")
        return self.part or runs[0]

    @property
    def place(self) -> str:
        """How far reading has come, for a message about damage."""
        return f"after step {self.store.last_step:,}" if self.store else "at its start"

    @property
    def proven_silence(self) -> float | None:
        """For a writer that holds rows back: the seconds without a row that its file shows."""
        return None

    @property
    def may_have_started_over(self) -> bool:
        return self.store.has_started_over

    @property
    def estimates_steps(self) -> bool:
        return False

    @property
    def infers_steps_from(self) -> int | None:
        """The first step of its latest rows, if they do not state their steps."""
        return None

    @property
    def config_entry(self) -> tuple[str, ...]:
        """For a log with no rows: the lines of a config entry that would read some."""
        return ()

    @property
    def is_confirmed(self) -> bool:
        """Whether its rows are surely the trainer's, and so may set off the user's command."""
        return True

    @property
    def is_timed(self) -> bool:
        """Whether it has rows that carry the time of day."""
        return self.has_clock and bool(self.times)

    @property
    def has_summary(self) -> bool:
        summary = self.store.series.get(SUMMARY_KEY)
        return bool(summary and summary.last_step == self.store.last_step)

    @property
    def finished(self) -> bool:
        return self.facts.finished or self.has_summary

    @property
    def began_at(self) -> float | None:
        """When the first row was written, by the disk's clock, which may not be the trainer's."""
        if self.written_at is None or not self.times:
            return None
        return self.written_at - (self.times.last_value - self.times.values[0])

    @abstractmethod
    def poll(self, progress: Progress) -> bool:
        """Read what is new. Returns whether anything may have changed."""


def part_name(run_name: str) -> str:
    """A run within a file has the path `FILE/NAME`, so its name must be fit for a path."""
    return run_name.replace("/", "_").replace("\0", "").strip(".")[:200] or "_"
