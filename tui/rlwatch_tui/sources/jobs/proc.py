"""What Linux tells of a process in /proc, where psutil does not tell it or is too slow.

A process may end at any moment, so each function has an answer for one that is gone.
"""

import os
import re
import signal
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from rlwatch_tui.sources.jobs.command_line import is_python, may_train, speaks_of_training

# Where the start time stands in `stat`, counted from after the program's name.
_START_FIELD = 19


class Position(NamedTuple):
    # Where the next read or write goes.
    offset: int
    is_write_only: bool


def target_of(pid: int, descriptor: int) -> str:
    """The path, or the name like `pipe:[123]`, that a descriptor is open on."""
    try:
        return os.readlink(f"/proc/{pid}/fd/{descriptor}")
    except OSError:
        return ""


def descriptors(pid: int) -> dict[int, str]:
    try:
        numbers = list(map(int, os.listdir(f"/proc/{pid}/fd")))
    except OSError:
        return {}
    return {number: target_of(pid, number) for number in numbers}


def is_for_writing(pid: int, descriptor: int) -> bool:
    try:
        return bool(os.lstat(f"/proc/{pid}/fd/{descriptor}").st_mode & 0o200)
    except OSError:
        return False


def position_of(pid: int, descriptor: int) -> Position | None:
    match = re.match(rb"pos:\s*(\d+)\nflags:\s*([0-7]+)", _read(pid, f"fdinfo/{descriptor}"))
    if match is None:
        return None
    return Position(int(match[1]), int(match[2], 8) & os.O_ACCMODE == os.O_WRONLY)


def bytes_written(pid: int) -> int | None:
    """To files, pipes and terminals. None where the kernel does not count them."""
    match = re.search(rb"wchar: (\d+)", _read(pid, "io"))
    return int(match[1]) if match else None


def memory_limit(pid: int, groups: Path = Path("/sys/fs/cgroup")) -> int | None:
    """The bytes that its control group allows, as Slurm and containers set them."""
    match = re.search(rb"(?m)^0::/(.*)", _read(pid, "cgroup"))
    group = Path(os.fsdecode(match[1]) if match else "")
    limits = []
    for each in (group, *group.parents):
        with suppress(OSError, ValueError):
            limits.append(int((groups / each / "memory.max").read_text()))
    return min(limits, default=None)


def start_time(pid: int) -> float | None:
    """psutil counts from a boot time in whole seconds, which is too coarse beside a file's date."""
    fields = _read(pid, "stat").rpartition(b")")[2].split()
    if len(fields) <= _START_FIELD:
        return None
    return _booted_at() + int(fields[_START_FIELD]) / os.sysconf("SC_CLK_TCK")


@cache
def _booted_at() -> float:
    return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)


def handles_sigterm(pid: int) -> bool:
    masks = re.findall(rb"Sig(?:Ign|Cgt):\s*([0-9a-f]+)", _read(pid, "status"))
    return any(int(mask, 16) >> (signal.SIGTERM - 1) & 1 for mask in masks)


def uses_a_framework(pid: int) -> bool:
    # psutil would read `smaps`, which holds up a large process while its pages are counted.
    maps = _read(pid, "maps")
    return b"libtorch" in maps or b"jaxlib" in maps


def as_python(pid: int, command: list[str]) -> list[str]:
    """A Python process that has renamed itself reads as if its title were its script."""
    if command and not is_python(command):
        with suppress(OSError):
            if is_python([os.readlink(f"/proc/{pid}/exe")]):
                return ["python", *filter(None, command)]
    return command


def anything_may_train() -> bool:
    """A quick look, before the real search is paid for."""
    if not os.path.isdir("/proc/self"):
        return True
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with suppress(OSError):
            if os.stat(f"/proc/{pid}").st_uid == os.getuid():
                command = as_python(pid, os.fsdecode(_read(pid, "cmdline")).split("\0"))
                if may_train(command) and (speaks_of_training(command) or uses_a_framework(pid)):
                    return True
    return False


def _read(pid: int, name: str) -> bytes:
    try:
        return Path(f"/proc/{pid}/{name}").read_bytes()
    except OSError:
        return b""
