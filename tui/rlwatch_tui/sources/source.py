"""What every reader of a log format provides."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from rlwatch_tui.store.store import Store

# Told the share of a long read that is done. It may raise, to abandon the read.
Progress = Callable[[float], None]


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

    @classmethod
    def of(cls, path: Path, error: OSError | BadInputError) -> "Problem":
        cause = error.strerror.lower() if isinstance(error, OSError) and error.strerror else error
        return cls(path, str(cause), missing=isinstance(error, FileNotFoundError))

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"


@dataclass
class Facts:
    """What a log says about its run, beside the metrics."""

    step: int | None = None
    max_steps: int | None = None
    save_steps: int | None = None
    logging_steps: int | None = None
    finished: bool = False
    settings: dict[str, object] = field(default_factory=dict)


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

    def __init__(self, path: Path) -> None:
        self.path = path
        self.store = Store()
        self.facts = Facts()
        self.problem: Problem | None = None
        # When the newest data was written, in seconds since the epoch.
        self.written_at: float | None = None

    @abstractmethod
    def poll(self, progress: Progress) -> bool:
        """Read what is new. Returns whether anything may have changed."""
