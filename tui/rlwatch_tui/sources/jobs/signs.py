"""A quick look for anything that may be training, before the real search is paid for."""

import os
from contextlib import suppress
from pathlib import Path

from rlwatch_tui.sources.jobs.command_line import may_train, speaks_of_training


def uses_a_framework(pid: int) -> bool:
    # psutil would read `smaps`, which holds up a large process while its pages are counted.
    try:
        maps = Path(f"/proc/{pid}/maps").read_bytes()
    except OSError:
        return False
    return b"libtorch" in maps or b"jaxlib" in maps


def anything_may_train() -> bool:
    if not os.path.isdir("/proc/self"):
        return True
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            if os.stat(f"/proc/{pid}").st_uid == os.getuid():
                command = os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes()).split("\0")
                if may_train(command) and (
                    speaks_of_training(command) or uses_a_framework(int(pid))
                ):
                    return True
    return False
