"""What every reader of a log format provides."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from rlwatch_tui.sources.rows import as_number, as_step
from rlwatch_tui.store.series import Series
from rlwatch_tui.store.store import Store

# Told the share of a long read that is done. It may raise, to abandon the read.
Progress = Callable[[float], None]

# Files of one run whose times differ by more than this were not merely copied one after another.
LONGEST_COPY_SECONDS = 600


class BadInputError(Exception):
    """A file cannot be read as a log. The text is the cause, without the file's name."""


@dataclass(frozen=True)
class Problem:
    path: Path
    cause: str
    # Half-written files are ordinary while a trainer saves, so this may pass by itself.
    cut_short: bool = False
    # So may this: the trainer might not have started.
    missing: bool = False
    denied: bool = False
    # Worth a notice, but the file was read to its end.
    minor: bool = False

    @classmethod
    def of(cls, path: Path, error: OSError | BadInputError) -> "Problem":
        cause = error.strerror.lower() if isinstance(error, OSError) and error.strerror else error
        missing, denied = isinstance(error, FileNotFoundError), isinstance(error, PermissionError)
        return cls(path, str(cause), missing=missing, denied=denied)

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"


@dataclass(frozen=True)
class Ending:
    """An error at the end of a console log."""

    step: int
    error: str
    # False if the program may have caught the error and be going on.
    certain: bool
    written_at: float
    # The length of the progress bar in the same file, which tells whose log it is.
    bar_total: int | None = None


class Exactness(IntEnum):
    """Where two logs hold the same step, the more exact one wins."""

    ROUNDED = 1
    FLOAT32 = 2
    # Probably in full, but written by a program that we do not know.
    UNKNOWN = 3
    FULL = 4


@dataclass
class Facts:
    """What a log says about its run, beside the metrics."""

    step: int | None = None
    max_steps: int | None = None
    save_steps: int | None = None
    logging_steps: int | None = None
    # 0 if the run is known not to evaluate.
    eval_steps: int | None = None
    checkpoints_kept: int | None = None
    pauses_at_epochs: bool = False
    finished: bool = False
    ending: Ending | None = None

    def note_settings(self, settings: Mapping[str, object]) -> None:
        """Take what matters from a trainer's arguments."""

        def whole(name: str, strategy: str = "") -> int | None:
            if settings.get(strategy, "steps") != "steps":
                return 0
            value = as_number(settings.get(name))
            # Below 1, transformers reads an interval as a share of the run.
            if value is not None and 0 < value < 1 and self.max_steps:
                return math.ceil(value * self.max_steps)
            return as_step(value)

        self.max_steps = whole("max_steps") or self.max_steps
        self.logging_steps = whole("logging_steps", "logging_strategy") or self.logging_steps
        self.checkpoints_kept = whole("save_total_limit") or self.checkpoints_kept
        for kind in ("save", "eval"):
            interval = whole(f"{kind}_steps", f"{kind}_strategy")
            if interval is not None:
                setattr(self, f"{kind}_steps", interval)
            self.pauses_at_epochs |= settings.get(f"{kind}_strategy") == "epoch"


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

    kind: str
    exactness: Exactness
    why_empty = "it has no rows yet"

    def __init__(self, path: Path) -> None:
        self.path = path
        self.store = Store()
        self.facts = Facts()
        self.problem: Problem | None = None
        # When the newest data was written, in seconds since the epoch.
        self.written_at: float | None = None
        # When the log last showed the trainer at work without a new row, as a progress bar does.
        self.alive_at: float | None = None
        # When each step was logged: since the epoch if `has_clock`, else since some start.
        self.times = Series()
        self.has_clock = False
        # Set for a file that was found rather than named, which may well be no log at all.
        self.on_trial = False

    @property
    def finished(self) -> bool:
        summary = self.store.series.get("train_runtime")
        return self.facts.finished or bool(summary and summary.last_step == self.store.last_step)

    @abstractmethod
    def poll(self, progress: Progress) -> bool:
        """Read what is new. Returns whether anything may have changed."""
