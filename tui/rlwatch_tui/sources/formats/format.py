"""What a log format declares about itself."""

from enum import IntEnum
from typing import NamedTuple


class Exactness(IntEnum):
    """Where two logs hold the same step, the more exact one wins."""

    ROUNDED = 1
    FLOAT32 = 2
    # Probably in full, but written by a program that we do not know.
    UNKNOWN = 3
    FULL = 4


class Format(NamedTuple):
    # The name under which the JSON report lists it, in `sources`.
    name: str
    exactness: Exactness
    # Regular expressions for file names. Files with these names are worth a look.
    file_names: str = ""
    # Only a trainer writes files with these names, so one makes its folder a run.
    trainer_file_names: str = ""
    # Files with these names may hold several runs.
    collection_names: str = ""
    # Ranks how late its rows reach the disk. Of logs that are equally up to date, the screen's
    # header names the one with the least delay.
    delay: int = 0
    is_binary: bool = False
    # Every row carries the time of day. Rows of other formats may, too.
    has_clock: bool = False
    # It shows the error that a trainer dies of.
    shows_crashes: bool = False
    # It states the run's settings as data, as opposed to text that may or may not be them.
    has_settings: bool = False
    # Data sets and samples come in this format too, so a file must prove to be a log.
    is_general: bool = False
    # It is written only when a checkpoint is saved, each time with the whole history.
    only_at_saves: bool = False
    # The trainer starts a new file for each attempt, so older ones beside it are no surprise.
    file_per_attempt: bool = False


# Rows that are worked out from a run's completions, where no log gives its reward.
ROLLOUTS = Format("rollouts", Exactness.UNKNOWN, delay=2)
