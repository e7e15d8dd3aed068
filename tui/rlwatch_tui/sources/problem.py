"""What can be wrong with a file."""

import re
from pathlib import Path
from typing import NamedTuple

from rlwatch_tui.text.formatting import reason

EMPTY_FILE = "the file is empty"
NOT_TEXT = "binary data, or text that is not UTF-8"


class BadInputError(Exception):
    """A file cannot be read as a log. The text is the cause, without the file's name."""


class Problem(NamedTuple):
    path: Path
    cause: str
    # Half-written files are ordinary while a trainer saves, so this may pass by itself.
    cut_short: bool = False
    # So may this: the trainer might not have started.
    missing: bool = False
    denied: bool = False
    # Worth a notice, but the file was read to its end.
    minor: bool = False
    # The run's latest rows may be among those that are not shown, so it cannot be called ok.
    hides_latest: bool = False
    # The lines of a config entry that would mend it.
    config_entry: tuple[str, ...] = ()

    @classmethod
    def of(cls, path: Path, error: OSError | BadInputError) -> "Problem":
        missing, denied = isinstance(error, FileNotFoundError), isinstance(error, PermissionError)
        return cls(path, reason(error), missing=missing, denied=denied)

    def __str__(self) -> str:
        return f"{shown_path(self.path)}: {self.cause}"


def shown_path(path: Path) -> str:
    """A remote run's path is its address, of whose two slashes `Path` keeps one."""
    return re.sub("^ssh:/", "ssh://", str(path))
