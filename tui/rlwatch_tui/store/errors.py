"""An error that a trainer printed."""

import re
from enum import IntEnum
from typing import NamedTuple

# torch.save reports a full disk as a failed write or an unexpected position.
_FULL_DISK = re.compile(
    r"(?i)no space left|disk quota|disk (?:is )?full|file write failed|unexpected pos \d"
)
_WAIT = re.compile(
    r"(?i)time[d ]*out|connection|disconnected|max retries|EngineDead|server|request failed|NCCL"
)


class Fatality(IntEnum):
    """How likely an error is to have ended the trainer."""

    # The run has gone on after such an error before.
    SURVIVED_BEFORE = 1
    # It may have been caught, or be another program's.
    POSSIBLE = 2
    # It ends some process.
    LIKELY = 3
    # It came up through the training loop, or a launcher or scheduler reported it.
    NEARLY_SURE = 4
    # The trainer is known to have ended.
    CERTAIN = 5


class Error(NamedTuple):
    text: str
    rank: int | None = None
    # The file and line of the innermost frame.
    place: str = ""
    while_saving: bool = False
    fatality: Fatality = Fatality.POSSIBLE
    # If it died waiting: the name of a server's log beside its own, and the first error in that.
    server_error: tuple[str, str] | None = None

    @property
    def is_full_disk(self) -> bool:
        return bool(_FULL_DISK.search(self.text))

    @property
    def is_wait(self) -> bool:
        """Whether the trainer gave up on another process."""
        return bool(_WAIT.search(self.text))

    @property
    def is_stop(self) -> bool:
        """Whether somebody ended the run on purpose."""
        if self.text.startswith(("KeyboardInterrupt", STOP.text)):
            return True
        # This is how torchrun reports Ctrl-C.
        return self.text.endswith("got signal: 2")


STOP = Error("it was stopped", fatality=Fatality.CERTAIN)
VANISHED = Error("its process ended with no error in the log", fatality=Fatality.CERTAIN)
